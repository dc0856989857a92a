package cpu

import (
	"fmt"
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/isa"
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

// A family is the tiles of one kernel and format, and those that hold its slots.
type family struct {
	familyKey
	tiles   []tile
	holders map[abi.Classes]tile
	wrong   map[string]bool // by name: those that failed a check, which no longer fill in for a holder
}

var classes = []abi.Classes{abi.One, abi.Few, abi.Many}

func newFamily(variants []*abi.Variant, key familyKey, axis string) *family {
	f := &family{familyKey: key, holders: map[abi.Classes]tile{}, wrong: map[string]bool{}}
	for _, v := range variants {
		f.tiles = append(f.tiles, tile{v, max(v.Steps[axis], 1)})
	}
	for _, class := range classes {
		if t, ok := f.byDefault(class); ok {
			f.holders[class] = t
		}
	}
	return f
}

func (f *family) byDefault(class abi.Classes) (tile, bool) {
	i := slices.IndexFunc(f.tiles, func(t tile) bool { return t.Default&class != 0 })
	if j := slices.IndexFunc(f.tiles, func(t tile) bool { return t.Races&class != 0 && isa.Favours(t.Name) }); j >= 0 {
		i = j
	}
	return f.tiles[max(i, 0)], i >= 0
}

// A cover cuts a batch into whole tiles and one narrower tile, which is padded.
type cover struct {
	whole, rest tile
	wholeTokens int
	padded      int // tokens in all
}

func (f *family) cover(tokens int) cover {
	whole := f.holders[dispatch.ClassOf(tokens)]
	c := cover{whole: whole, rest: whole, wholeTokens: tokens / whole.size * whole.size, padded: tokens}
	if left := tokens - c.wholeTokens; left > 0 {
		for _, t := range f.tiles {
			if t.ISA == whole.ISA && t.size >= left && t.size < c.rest.size && !t.unpacked() && !f.wrong[t.Name] {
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
	best := f.holders[abi.Many]
	cost := func(t tile) int { return ceilDiv(n, t.size) * (t.size + 2) }
	for _, t := range f.tiles {
		if n <= abi.MaxFew && t.ISA == best.ISA && cost(t) < cost(best) && !f.wrong[t.Name] {
			best = t
		}
	}
	return best
}

// tunables leaves portable Go out of a race against assembly, which it cannot win.
func (f *family) tunables() (all []dispatch.Tunable) {
	for _, class := range classes {
		standard, ok := f.byDefault(class)
		if !ok {
			continue
		}
		c := dispatch.Tunable{
			Key:     dispatch.Key{Kernel: f.kernel, Format: f.format, Class: class},
			Default: *standard.Variant, Selected: *f.holders[class].Variant,
		}
		for _, t := range f.tiles {
			if t.Races&class != 0 && (t.ISA != "portable" || standard.ISA == t.ISA) {
				c.Candidates = append(c.Candidates, *t.Variant)
			}
		}
		all = append(all, c)
	}
	return all
}

func (f *family) check(v abi.Variant) error {
	err := verify.Variant(v, 2)
	if err != nil {
		f.wrong[v.Name] = true
	}
	return err
}

func (f *family) crown(class abi.Classes, name string) error {
	i := slices.IndexFunc(f.tiles, func(t tile) bool { return t.Name == name && t.Races&class != 0 })
	if i < 0 {
		return fmt.Errorf("%s is not one of its variants here", name)
	}
	f.holders[class] = f.tiles[i]
	return nil
}
