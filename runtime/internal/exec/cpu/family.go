package cpu

import (
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/quant"
)

// A tile is a variant, and how many tokens or queries it takes at a time.
type tile struct {
	*abi.Variant
	size int
}

// unpacked reports whether the tile reads weights that were staged.
func (t tile) unpacked() bool { return t.Kernel == "MatMulUnpacked" }

// maxTile bounds the size of a tile, and so the padding after a batch's last token.
const maxTile = catalogue.MaxTokens

// A family is the tiles of one kernel and format.
type family struct {
	table    *dispatch.Table
	axis     string
	tiles    []tile // that the binary has
	tunables map[abi.Classes]*dispatch.Tunable
	sized    []*dispatch.Tunable // whose tiles have a set size
	narrow   tile                // of a matmul, for one token and one panel of rows; see [family.findNarrow]
	searched bool                // for that
}

func newFamily(table *dispatch.Table, variants []*abi.Variant, key familyKey, axis string) *family {
	f := &family{table: table, axis: axis, tunables: map[abi.Classes]*dispatch.Tunable{}}
	for _, v := range variants {
		f.tiles = append(f.tiles, f.tile(v))
	}
	for _, t := range table.Tunables {
		switch {
		case t.Kernel != key.kernel || t.Format != key.format:
		case t.Size > 0:
			f.sized = append(f.sized, t)
		default:
			f.tunables[t.Class] = t
		}
	}
	return f
}

func (f *family) tile(v *abi.Variant) tile { return tile{v, max(v.Steps[f.axis], 1)} }

func (f *family) selected(class abi.Classes) tile { return f.tile(f.tunables[class].Selected) }

// findNarrow looks for the tile that lets the most threads share a matrix in decode. If the binary has none, it compiles the
// description's plain loops. Where that fails, as under a ban on executable memory, the selected tile serves.
func (f *family) findNarrow() {
	if f.searched {
		return
	}
	f.searched = true
	t := f.tunables[abi.One]
	isNarrow := func(t tile) bool { return t.size == 1 && t.Steps["row"] <= quant.PanelRows && !t.unpacked() }
	for _, own := range f.tiles {
		if own.ISA == t.Default.ISA && isNarrow(own) {
			f.narrow = own
			return
		}
	}
	if t.Space == nil {
		return
	}
	if v, _, err := t.Variant(t.Space.Plain()); err == nil && isNarrow(f.tile(v)) && f.table.Check(v) == nil {
		f.narrow = f.tile(v)
	}
}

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

// rowStep is the fewest rows that each of a matmul's tiles can take.
func (c *cover) rowStep() int { return max(c.whole.Steps["row"], c.rest.Steps["row"], quant.PanelRows) }

// tileOf returns the tile that has a token, and that tile's first token.
func (c *cover) tileOf(token int) (t tile, first int) {
	if token >= c.wholeTokens {
		return c.rest, c.wholeTokens
	}
	return c.whole, token - token%c.whole.size
}

// fit returns the tunable whose tile takes all of n queries. For a few that is the one that takes the least time, if a tile costs
// its own queries and two more for converting keys and values.
func (f *family) fit(n int) *dispatch.Tunable {
	best := f.tunables[abi.Many]
	cost := func(t *dispatch.Tunable) int {
		size := f.tile(t.Selected).size
		return ceilDiv(n, size) * (size + 2)
	}
	for _, t := range f.sized {
		if n <= abi.MaxFew && cost(t) <= cost(best) && !f.table.Failed(t.Selected) {
			best = t
		}
	}
	return best
}
