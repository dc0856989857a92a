package gpu

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// decodePlans returns the bases of a format's products with one token or a few.
func (Target) decodePlans(f quant.Format) []Entry {
	k := kernels.MatMul(f)
	all := []Entry{
		{Kernel: k, Plan: "splitk", Schedule: splitK(f, quant.PanelRows, 0), Races: abi.One | abi.Few, Default: abi.One},
		{Kernel: k, Plan: "tokens", Schedule: splitK(f, 2*quant.PanelRows, 4), Races: abi.Few | abi.Many, Default: abi.Few},
	}
	if f.Float == 0 {
		all = append(all, Entry{Kernel: k, Plan: "floats", Schedule: floats(f), Races: abi.Any})
	}
	return all
}

// splitK is the matmul for few tokens. A workgroup takes whole panels of rows, so its loads are contiguous, and deals
// the blocks out to its remaining threads. A tile of tokens shares the unpacking of each weight.
func splitK(f quant.Format, rows, tokens int) codegen.Schedule {
	a := axes{"row": {Grid: true, Tile: 1, Lanes: rows}, "token": {Grid: true, Tile: tokens}, "block": {Lanes: threads / rows}}
	if f.Float != 0 {
		a["column"] = codegen.Split{Unroll: 8}
	} else if n := groupsPerWord(f); n > 1 {
		a["group"] = codegen.Split{Unroll: n}
	}
	return codegen.Schedule{Axes: a}
}

// floats is [splitK] with the products in floats, for a device that has no fast way to multiply bytes.
func floats(f quant.Format) codegen.Schedule {
	return splitK(f, 2*quant.PanelRows, 4).With("block", codegen.Dequantize, 1).With("weight", codegen.Unroll, 8)
}
