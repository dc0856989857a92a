package gpu

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
)

// Delta returns the variant of the delta rule for heads of dim channels. A workgroup takes one strip of a head's state through all
// of a run's tokens. Those come one after another, so each column's sums are split among neighbouring threads to keep a step short.
func Delta(dim int) Entry {
	const columns = 8
	grid := codegen.Split{Grid: true}
	return Entry{Kernel: kernels.DeltaBatch(dim), Schedule: codegen.Schedule{Axes: axes{
		"run": grid, "head": grid, "strip": grid, "cell": {Tile: 1, Lanes: min(threads, 2*dim)},
		"column": {Major: true, Tile: 1, Lanes: columns}, "depth": {Unroll: 4, Lanes: threads / columns},
	}}}
}

// convolve gives a workgroup a few channels, and deals a run's tokens out to its threads.
func convolve() axes {
	const channels = 16
	return axes{"run": {Grid: true}, "channel": {Grid: true, Tile: 1, Lanes: channels}, "time": {Tile: 1, Lanes: threads / channels}}
}
