package catalogue

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

type axes = map[string]codegen.Split

// alongRows is the variant of a kernel that needs no schedule of its own: the lanes run along each of its rows.
func alongRows(isa emit.ISA, k *kernels.Kernel) Entry {
	s := codegen.Schedule{Axes: axes{}}
	for _, axis := range k.AxesAmong("lane", "column", "channel", "value") {
		s.Axes[axis] = codegen.Split{Lanes: isa.Target.Lanes}
	}
	return Entry{Kernel: k, ISA: isa, Schedule: s}
}

// delta takes a chunk of columns through all tokens, so that their share of the state stays in the nearest cache.
func delta(isa emit.ISA) codegen.Schedule {
	lanes := isa.Target.Lanes
	return codegen.Schedule{Axes: axes{"column": {Tile: min(kernels.Chunk/lanes, 8), Lanes: lanes}, "depth": {Unroll: min(lanes, 4)}}}
}

// embed unrolls a group so that its shifts are constants.
func embed() codegen.Schedule { return codegen.Schedule{Axes: axes{"weight": {Unroll: 32}}} }

// registerTile spreads rows over vectors, and runs tokens side by side.
func registerTile(isa emit.ISA, t tile, floats bool) codegen.Schedule {
	row := codegen.Split{Tile: t.vectors, Lanes: isa.Target.Lanes}
	if panel := quant.PanelRows / row.Lanes; t.vectors > panel && t.prefetch > 0 { // a prefetch runs on into the next panel
		row.Streams, row.Tile = t.vectors/panel, panel
	}
	s := codegen.Schedule{Axes: axes{"row": row, "token": {Tile: t.tokens}}}
	if floats {
		s.Axes["column"] = codegen.Split{Unroll: 4}
	}
	return s
}

func matMul(isa emit.ISA, t tile, f quant.Format) codegen.Schedule {
	s := registerTile(isa, t, f.Float != 0)
	if isa.Name != emit.Portable && f.Min != nil {
		s.Axes["min"] = codegen.Split{Unroll: 4}
	}
	return prefetching("w", t, s.Axes)
}

// packedMatMul unrolls the groups where two share a word of a 1-bit plane, since shifts must be constants, and where
// a group is so little work that its loop would show.
func packedMatMul(isa emit.ISA, t tile, f quant.Format) codegen.Schedule {
	s := matMul(isa, t, f)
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

func attend(isa emit.ISA, t tile) codegen.Schedule {
	return prefetching("keys", t, axes{
		"key": {Tile: t.vectors, Lanes: isa.Target.Lanes}, "query": {Tile: t.tokens}, "depth": {Unroll: 4}, "lane": {Lanes: isa.Target.Lanes},
	})
}

func attendValues(isa emit.ISA, t tile) codegen.Schedule {
	return prefetching("values", t, axes{"channel": {Tile: t.vectors, Lanes: isa.Target.Lanes}, "query": {Tile: t.tokens}, "offset": {Unroll: 4}})
}

// prefetching is a schedule that fetches a buffer ahead, if the tile does.
func prefetching(buffer string, t tile, a axes) codegen.Schedule {
	if t.prefetch == 0 {
		return codegen.Schedule{Axes: a}
	}
	return codegen.Schedule{Axes: a, Prefetch: map[string]int{buffer: t.prefetch}}
}
