package catalogue

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// probeEntries are the variants that measure the limits of a format's matmul. A benchmark takes the best of them.
func probeEntries(isa emit.ISA, f quant.Format) (all []Entry) {
	if isa.Name == emit.Portable || isa.OnlyDot && f.Float != 0 {
		return nil
	}
	lanes := isa.Target.Lanes
	sums := isa.Registers * 3 / 4
	if !isa.OnlyDot && f.Float == 0 {
		sums /= 2 // each has a 16-bit sum beside it
	}
	for _, t := range []tile{{vectors: 2, tokens: sums / 2}, {vectors: 2, tokens: sums / 3}} {
		all = append(all, Entry{kernels.Peak(f, isa.Target.Signed), isa, registerTile(isa, t, f.Float != 0), t})
	}
	for _, streams := range []int{1, 2, 4} {
		for _, distance := range []int{0, ahead / 2, ahead, 2 * ahead} {
			s := codegen.Schedule{
				Axes:     axes{"stream": {Tile: streams}, "word": {Tile: kernels.ProbeLine / lanes, Lanes: lanes}},
				Prefetch: map[string]int{"x": distance},
			}
			if !isa.OnlyDot {
				all = append(all, Entry{kernels.Read, isa, s, tile{vectors: kernels.ProbeLine / lanes, tokens: streams, prefetch: distance}})
			}
		}
	}
	return all
}
