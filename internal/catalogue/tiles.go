package catalogue

import (
	"fmt"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// A tile is a register block: vectors of rows or keys, by tokens or queries. One that neither leads nor races serves
// for the tokens that a wider tile leaves over.
type tile struct {
	vectors, tokens int
	prefetch        int         // bytes ahead
	leads, races    abi.Classes // for which it is the default, and for which else it may be crowned
}

func (t tile) tag(isa emit.ISA) string {
	switch {
	case t.vectors == 0:
		return ""
	case t.prefetch == 0:
		return fmt.Sprintf("%dx%d", t.vectors*isa.Target.Lanes, t.tokens)
	}
	return fmt.Sprintf("%dx%dp%d", t.vectors*isa.Target.Lanes, t.tokens, t.prefetch>>10)
}

const (
	one, few, many = abi.One, abi.Few, abi.Many

	ahead = 2 << 10 // enough bytes in flight to cover the memory's latency
)

// matMulTiles are the tiles that can win. For one token, each panel of rows is a stream of its own.
func matMulTiles(isa emit.ISA, f quant.Format) []tile {
	panel, wide := quant.PanelRows/isa.Target.Lanes, many
	if len(unpackedTiles(isa, f)) > 0 {
		wide = 0 // one of those leads
	}
	// Whole bytes from a table are multiplied as two nibbles, each with a table and a sum. Two panels of those spill.
	cramped := isa.Registers == 16 && !isa.OnlyDot && f.Table != nil && f.Levels().Max > 128
	switch {
	case isa.Name == emit.Portable:
		return []tile{{1, 1, 0, one, 0}, {1, 4, 0, few | many, 0}}
	case f.Float != 0 && isa.OnlyDot:
		return nil
	case f.Rare && (isa.Arch == "arm64" || cramped):
		return []tile{{panel, 1, ahead, one, 0}, {panel, 4, ahead, few | wide, 0}}
	case f.Rare && isa.Registers == 16:
		return []tile{{2 * panel, 1, ahead / 2, one, 0}, {panel, 4, ahead, few | wide, 0}}
	case f.Rare:
		return []tile{{2, 1, ahead, one, 0}, {1, 1, 0, 0, one}, {2, 4, ahead, few | wide, 0}}
	case isa.Arch == "arm64":
		return []tile{{panel, 1, ahead, one, 0}, {2 * panel, 1, ahead / 2, 0, one}, {panel, 2, ahead, 0, few}, {panel, 4, ahead, few | wide, many}}
	case cramped:
		return []tile{
			{panel, 1, ahead, one, 0}, {panel, 1, ahead / 2, 0, one}, {2 * panel, 1, ahead / 2, 0, one},
			{panel, 2, ahead, 0, few}, {panel, 3, ahead, 0, few}, {panel, 4, ahead, few, many},
		}
	case isa.Registers == 16:
		var light abi.Classes // with a byte or more to a weight, the hardware's prefetcher does better alone
		if f.PackedBytes() >= f.Weights {
			light = one
		}
		return []tile{
			{2 * panel, 1, ahead / 2, one &^ light, one}, {2 * panel, 1, ahead, 0, one}, {panel, 1, ahead, 0, one}, {4 * panel, 1, 0, light, one},
			{panel, 2, ahead, 0, few}, {panel, 3, ahead, 0, few}, {panel, 4, ahead, few, many}, {panel, 4, 0, 0, many}, {panel, 5, 0, wide, many},
		}
	}
	return []tile{
		{2, 1, ahead, one, 0}, {1, 1, ahead, 0, one}, {1, 1, 0, 0, one}, {4, 1, ahead / 2, 0, one},
		{2, 2, ahead, 0, 0}, {2, 4, ahead, 0, few | many}, {2, 6, ahead, wide, few | many}, {2, 8, ahead, few, many},
	}
}

// unpackedTiles are for weights that were staged, which leaves a tile more registers and nothing to prefetch.
func unpackedTiles(isa emit.ISA, f quant.Format) []tile {
	panel := quant.PanelRows / isa.Target.Lanes
	switch {
	case isa.Name == emit.Portable || f.CodeBits() == 0 || f.CodeBits() == 8:
		return nil
	case isa.Arch == "arm64":
		return []tile{{panel, 4, 0, many, 0}}
	case f.Rare && isa.Registers == 16:
		return []tile{{panel, 5, 0, many, 0}}
	case f.Rare:
		return []tile{{2, 6, 0, many, 0}}
	case isa.Registers == 16:
		return []tile{{panel, 4, 0, 0, many}, {panel, 5, 0, many, 0}, {panel, 6, 0, 0, many}}
	}
	return []tile{{2, 6, 0, many, 0}, {2, 8, 0, 0, many}}
}

// attendTiles has a tile for each usual number of heads that share keys, and wider ones for a prompt.
func attendTiles(isa emit.ISA) []tile {
	page := kernels.Page / isa.Target.Lanes
	switch {
	case isa.Name == emit.Portable:
		return []tile{{1, 1, 0, many, 0}}
	case isa.Arch == "arm64":
		return []tile{{page, 1, ahead, 0, 0}, {page, 2, ahead, 0, 0}, {4, 3, ahead, 0, 0}, {4, 4, ahead, 0, many}, {4, 6, 0, many, 0}}
	case isa.Registers == 16:
		return []tile{{page, 1, ahead, 0, 0}, {page, 2, ahead, 0, 0}, {2, 3, ahead, 0, many}, {2, 4, ahead, 0, many}, {2, 6, 0, many, 0}}
	}
	return []tile{
		{page, 1, ahead, 0, 0}, {page, 2, ahead, 0, 0}, {page, 3, ahead, 0, 0}, {page, 4, ahead, 0, 0},
		{page, 8, ahead, 0, many}, {page, 12, 0, many, 0},
	}
}
