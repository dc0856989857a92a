package catalogue

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

type axes = map[string]codegen.Split

// rowwise puts the lanes along a row.
func rowwise(isa emit.ISA) codegen.Schedule {
	along := codegen.Split{Lanes: isa.Target.Lanes}
	return codegen.Schedule{Axes: axes{"lane": along, "column": along, "channel": along}}
}

// delta takes a chunk of columns through all tokens, so that their share of the state stays in the nearest cache.
func delta(isa emit.ISA) codegen.Schedule {
	lanes := isa.Target.Lanes
	return codegen.Schedule{Axes: axes{"column": {Tile: min(kernels.Chunk/lanes, 8), Lanes: lanes}, "depth": {Unroll: min(lanes, 4)}}}
}

func quantize(isa emit.ISA) codegen.Schedule {
	along := codegen.Split{Lanes: isa.Target.Lanes}
	return codegen.Schedule{Axes: axes{"lane": along, "value": along}}
}

// embed unrolls a group so that its shifts are constants.
func embed() codegen.Schedule { return codegen.Schedule{Axes: axes{"weight": {Unroll: 32}}} }

func matMul(isa emit.ISA, t tile) codegen.Schedule {
	row := codegen.Split{Tile: t.vectors, Lanes: isa.Target.Lanes}
	if panel := quant.PanelRows / row.Lanes; t.vectors > panel && t.prefetch > 0 { // a prefetch runs on into the next panel
		row.Streams, row.Tile = t.vectors/panel, panel
	}
	s := codegen.Schedule{Axes: axes{"row": row, "token": {Tile: t.tokens}, "column": {Unroll: 4}}}
	if isa.Name != emit.Portable {
		s.Axes["min"] = codegen.Split{Unroll: 4}
	}
	if t.prefetch > 0 {
		s.Prefetch = map[string]int{"w": t.prefetch}
	}
	return s
}

// packedMatMul unrolls the groups where two share a word of a 1-bit plane, since shifts must be constants, and where
// a group is so little work that its loop would show.
func packedMatMul(isa emit.ISA, t tile, f quant.Format) codegen.Schedule {
	s := matMul(isa, t)
	share, small := f.CodeBits()%2 == 1 && f.GroupSize() < 32, t.tokens == 1 && isa.Name != emit.Portable && !f.Rare
	if f.Groups()%2 == 0 && (share || small) {
		s.Axes["group"] = codegen.Split{Unroll: 2}
	}
	return s
}

func unpack(isa emit.ISA) codegen.Schedule {
	return codegen.Schedule{
		Axes:     axes{"row": {Tile: quant.PanelRows / isa.Target.Lanes, Lanes: isa.Target.Lanes}, "group": {Unroll: 2}},
		Prefetch: map[string]int{"packed": ahead},
	}
}

func attend(isa emit.ISA, t tile, pool string) codegen.Schedule {
	across := codegen.Split{Tile: t.vectors, Lanes: isa.Target.Lanes}
	s := codegen.Schedule{Axes: axes{
		"key": across, "channel": across, "query": {Tile: t.tokens}, "lane": {Lanes: isa.Target.Lanes},
		"depth": {Unroll: 4}, "offset": {Unroll: 4},
	}}
	if t.prefetch > 0 {
		s.Prefetch = map[string]int{pool: t.prefetch}
	}
	return s
}
