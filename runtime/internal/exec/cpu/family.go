package cpu

import (
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
)

// A tile is a variant, and how many tokens or queries it takes at a time.
type tile struct {
	*abi.Variant
	size int
}

// unpacked reports whether the tile reads weights that were staged.
func (t tile) unpacked() bool { return t.Kernel == "MatMulUnpacked" }

// maxTile bounds the size of a tile, and so the padding after a batch's last token.
const maxTile = 16

// A family is the tiles of one kernel and format.
type family struct {
	table    *dispatch.Table
	axis     string
	tiles    []tile
	tunables map[abi.Classes]*dispatch.Tunable
}

func newFamily(table *dispatch.Table, variants []*abi.Variant, key familyKey, axis string) *family {
	f := &family{table: table, axis: axis, tunables: map[abi.Classes]*dispatch.Tunable{}}
	for _, v := range variants {
		f.tiles = append(f.tiles, f.tile(v))
	}
	for class := abi.One; class <= abi.Many; class <<= 1 {
		f.tunables[class] = table.Tunable(dispatch.Key{Kernel: key.kernel, Format: key.format, Class: class})
	}
	return f
}

func (f *family) tile(v *abi.Variant) tile { return tile{v, max(v.Steps[f.axis], 1)} }

func (f *family) selected(class abi.Classes) tile { return f.tile(f.tunables[class].Selected) }

// A cover cuts a batch into whole tiles and one narrower tile, which is padded.
type cover struct {
	whole, rest tile
	wholeTokens int
	padded      int // tokens in all
}

func (f *family) cover(tokens int) cover {
	whole := f.selected(dispatch.ClassOf(tokens))
	c := cover{whole: whole, rest: whole, wholeTokens: tokens / whole.size * whole.size, padded: tokens}
	if left := tokens - c.wholeTokens; left > 0 {
		for _, t := range f.tiles {
			if t.ISA == whole.ISA && t.size >= left && t.size < c.rest.size && !t.unpacked() && !f.table.Failed(t.Variant) {
				c.rest = t
			}
		}
		c.padded = c.wholeTokens + c.rest.size
	}
	return c
}

// tileOf returns the tile that has a token, and that tile's first token.
func (c *cover) tileOf(token int) (t tile, first int) {
	if token >= c.wholeTokens {
		return c.rest, c.wholeTokens
	}
	return c.whole, token - token%c.whole.size
}

// fit returns one tile for all of n queries. For a few that is the one that takes the least time, if a tile costs
// its own queries and two more for converting keys and values.
func (f *family) fit(n int) tile {
	best := f.selected(abi.Many)
	cost := func(t tile) int { return ceilDiv(n, t.size) * (t.size + 2) }
	for _, t := range f.tiles {
		if n <= abi.MaxFew && t.ISA == best.ISA && cost(t) < cost(best) && !f.table.Failed(t.Variant) {
			best = t
		}
	}
	return best
}
