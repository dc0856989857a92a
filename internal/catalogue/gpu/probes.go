package gpu

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
)

// Sweeps returns the variants of [kernels.Sweep], whose threads load 16 bytes at a time or 4. A benchmark takes the best.
func Sweeps() []Entry {
	sweep := func(plan string, word codegen.Split) Entry {
		return Entry{Kernel: kernels.Sweep, Plan: plan, Schedule: codegen.Schedule{Axes: axes{"strip": {Grid: true}, "word": word, "line": {Unroll: 8}}}}
	}
	return []Entry{
		sweep("wide", codegen.Split{Adjacent: true, Tile: 4, Lanes: threads}),
		sweep("narrow", codegen.Split{Tile: 4, Lanes: threads}),
	}
}
