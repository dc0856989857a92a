package gpu

import (
	"fmt"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// matMuls returns one base for each structure that a format's products can have on the device.
func (t Target) matMuls(f quant.Format) (all []Entry) {
	// A plan takes the classes that it leads from those before it.
	add := func(plan string, s codegen.Schedule, races, leads abi.Classes) {
		for i := range all {
			all[i].Default &^= leads
		}
		all = append(all, Entry{Kernel: kernels.MatMul(f), Plan: plan, Schedule: s, Races: races, Default: leads})
	}
	all = t.decodePlans(f)
	add("tile", sharedTile(f, 32), abi.Few|abi.Many, abi.Many)
	if t.Dot && f.Float == 0 {
		add("dots", dotTile(f), abi.Few|abi.Many, abi.Many)
	}
	leads := abi.Many
	if t.Software {
		leads = 0
	}
	for _, tile := range matrixTiles {
		if t.fits(tile, t.Matrix) {
			add(fmt.Sprintf("matrix%d_%v", tile.tokens, t.Matrix), t.halvesTile(f, tile), abi.Many, leads)
		}
	}
	for _, tile := range matrixTiles {
		if shape := t.byteShape(f); t.fits(tile, shape) {
			add(fmt.Sprintf("bytes%d_%v", tile.tokens, shape), t.bytesTile(f, tile), abi.Many, leads)
		}
	}
	return all
}

// productAxis is the axis along which a format's weights meet the activations.
func productAxis(f quant.Format) string {
	if f.Float != 0 {
		return "column"
	}
	return "weight"
}

// groupsPerWord is how many groups make the shifts constant: 32 weights fill a word of even a 1-bit plane.
func groupsPerWord(f quant.Format) int {
	if f.GroupSize() < 32 && f.Groups()%2 == 0 {
		return 2
	}
	return 1
}

// tileRows is how many rows a workgroup takes for many tokens.
const tileRows = 4 * quant.PanelRows

// tileAxes gives each thread 4 of a workgroup's rows, and an eighth of its tokens.
func tileAxes(tokens int) axes {
	const across = threads / quant.PanelRows
	return axes{
		"row":   {Grid: true, Tile: tileRows / quant.PanelRows, Lanes: quant.PanelRows},
		"token": {Grid: true, Tile: tokens / across, Lanes: across},
	}
}

// sharedTile dequantizes a workgroup's rows and tokens to shared memory, up to 32 columns at once. Eight
// weights are what one word holds at 4 bits.
func sharedTile(f quant.Format, tokens int) codegen.Schedule {
	a := tileAxes(tokens)
	a["block"], a[productAxis(f)] = codegen.Split{Dequantize: true}, codegen.Split{Stage: 4, Unroll: 8}
	return codegen.Schedule{Axes: a}
}

// dotTile stages codes as they enter the packed dot product, four to a word, which is a quarter of the shared
// memory's traffic that floats take.
func dotTile(f quant.Format) codegen.Schedule {
	const columns = 64 // at a time
	a := tileAxes(32)
	if f.Groups() == 1 {
		a["block"] = codegen.Split{Stage: columns / f.Weights}
	} else {
		a["group"] = codegen.Split{Stage: columns / f.GroupSize() / groupsPerWord(f), Unroll: groupsPerWord(f)}
	}
	if f.Min != nil {
		a["min"] = codegen.Split{Stage: 8}
	}
	return codegen.Schedule{Axes: a}
}
