package catalogue

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
)

// Probes returns the variants of [kernels.Read] or of a [kernels.Peak] on an instruction set. They measure a box's limits, and a
// benchmark compiles them and takes the best.
func Probes(isa emit.ISA, k *kernels.Kernel) (all []Entry) {
	floats := k.Weights.Float != 0
	if isa.Name == emit.Portable || isa.HasMatrix() || isa.OnlyDot && (floats || k == kernels.Read) {
		return nil
	}
	t, lanes := tileOf(k), isa.Target.Lanes
	add := func(vectors, tall, distance int) {
		s := codegen.Schedule{Axes: map[string]codegen.Split{t.wide: {Tile: vectors, Lanes: lanes}, t.tall: {Tile: tall}}}
		s = t.prefetching(s, distance)
		if floats {
			s = s.With("column", codegen.Unroll, 4)
		}
		all = append(all, Entry{Kernel: k, ISA: isa, Schedule: s, tag: t.head(s).String()})
	}
	if k == kernels.Read {
		for _, streams := range []int{1, 2, 4} {
			for _, distance := range []int{0, 1 << 10, 2 << 10, 4 << 10} {
				add(kernels.ProbeLine/lanes, streams, distance)
			}
		}
		return all
	}
	sums := isa.Registers * 3 / 4
	if !isa.OnlyDot && !floats {
		sums /= 2 // each has a 16-bit sum beside it
	}
	add(2, sums/2, 0)
	add(2, sums/3, 0)
	return all
}
