package gpu

import (
	"maps"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// threads is the largest workgroup that every Vulkan device runs.
const threads = 128

// In the schedules of this package a count of 1 is not the same as none: it opens the role to a search. A kernel that is not
// tuned for each number of tokens keeps its axis of tokens closed, or what suits a prompt could slow a decode step.
type axes = map[string]codegen.Split

// usual is the schedule of a kernel that has no constants, or only a codec. It goes by the names of the kernel's axes, so
// a new element-wise kernel needs nothing here.
func usual(k *kernels.Kernel) codegen.Schedule {
	grid, across := codegen.Split{Grid: true}, codegen.Split{Lanes: kernels.Chunk}
	roles := axes{ // a thread for each element
		"row": grid, "slot": grid, "token": grid, "head": grid,
		"column": {Grid: true, Tile: 1, Lanes: threads}, "item": {Grid: true, Lanes: threads},
		"channel": {Grid: true, Tile: 1, Lanes: 2 * kernels.Chunk},
	}
	switch k.Signature {
	case "Norm", "Shortlist": // a workgroup reduces a row together
		roles = axes{"slice": grid, "row": grid, "lane": across, "chunk": {Lanes: threads / kernels.Chunk}, "column": {Lanes: threads}}
	case "MergeBatch":
		roles = mergeBatch()
	case "Tally":
		roles = axes{"expert": grid, "run": {Lanes: threads}}
	case "Route":
		roles = axes{"row": grid, "lane": across, "slot": across}
	case "Convolve":
		roles = convolve()
	case "Rotate":
		roles["block"], roles["column"] = grid, across
	case "StoreKeys", "StoreValues":
		roles["block"], roles["lane"], roles["channel"] = grid, across, across
	}
	// Taking multiples of π/2 from a large angle cancels nearly all of a product.
	s := codegen.Schedule{Axes: axes{}, Compensate: k == kernels.Angles}
	for _, axis := range k.AxesAmong(slices.Collect(maps.Keys(roles))...) {
		s.Axes[axis] = roles[axis]
	}
	return s
}

func quantize(form quant.Activation) codegen.Schedule {
	a := axes{"token": {Grid: true}, "block": {Grid: true, Lanes: 1}, "value": {Lanes: form.Group}}
	if !form.Float {
		a["lane"], a["group"] = codegen.Split{Lanes: kernels.Chunk}, codegen.Split{Lanes: threads / form.Group}
	}
	return codegen.Schedule{Axes: a}
}

func embed(f quant.Format) codegen.Schedule {
	return codegen.Schedule{Axes: axes{
		"token": {Grid: true}, "block": {Grid: true}, "group": {Lanes: threads / f.GroupSize()}, "weight": {Lanes: f.GroupSize()},
	}}
}
