package codegen

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

// The bounds of a GPU's space. Within them a schedule lowers in a second or so.
const (
	leastThreads = 8 // but a user's description, which is exact, may have no work for so many
	mostTile     = 16
	mostCopies   = 64 // of a value, in a thread's tile
	mostGPUNodes = 1 << 16
	mostFills    = 32 // of a panel's cells by one thread, which are written out
)

// GPUSpaceOf derives a GPU's space from a description. The base gives the structure: its lanes, tiles and stages may vary
// wherever it has a count for them, even 1, and so may the unrolling of any fold of a known length. Whether a schedule's
// panels fit the shared memory, or cut into matrices, only [LowerGPU] can say.
func GPUSpaceOf(k *ir.Kernel, base Schedule, gpu GPU) *Space {
	sp, loops := &Space{Base: base}, map[string][]*ir.Node{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			loops[n.Loop.Axis] = append(loops[n.Loop.Axis], n)
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(loops)) {
		split, n := base.Axes[axis], loops[axis][0]
		extent, known := n.Args[0].Const()
		upTo := func(least, most int) (all []int) {
			for v := least; v <= most && (!known || v < 2*extent); v *= 2 {
				all = append(all, v)
			}
			return all
		}
		if split.Lanes > 0 {
			sp.Add(axis, Lanes, upTo(1, gpu.Threads)...)
		}
		if split.Tile > 0 {
			sp.Add(axis, Tile, append(upTo(1, mostTile), upTo(split.Tile, mostTile)...)...)
		}
		if split.Slices > 0 {
			sp.Add(axis, Slices, factors2...)
		}
		if split.Matrix { // A stage's runs are written out already.
			sp.Add(axis, Stage, max(split.Stage/2, 1), 2*max(split.Stage, 1))
			sp.Add(axis, Double, 0, 1)
			continue
		}
		if split.Stage > 0 {
			sp.Add(axis, Stage, upTo(2, mostTile)...)
		}
		if known && !base.hasMatrix(n) && (split.Lanes == 0 && n.Loop.Kind == ir.Fold || split.Unroll > 0) {
			sp.Add(axis, Unroll, slices.DeleteFunc(upTo(1, 32), func(v int) bool { return extent%v != 0 })...)
		}
	}
	sp.Fits = func(s Schedule) error { return s.fitsGPU(k, gpu) }
	return sp
}

func (s Schedule) fitsGPU(k *ir.Kernel, gpu GPU) error {
	threads, step, depth := s.workgroup(k.Body), 1, 0
	for axis, split := range s.Axes {
		if split.Adjacent && split.Tile <= 1 {
			return fmt.Errorf("axis %s is adjacent, and has no tile", axis)
		}
		if split.Stage > 1 && split.Lanes > 1 {
			return fmt.Errorf("axis %s cannot be both staged and on lanes", axis)
		}
		step, depth = max(step, split.Step()), max(depth, split.Stage)
	}
	written := s
	for n := range ir.Walk(k.Body) {
		if staysALoop(k, n) || isPartial(n) { // Its code is as long as if each term had a lane.
			written = written.With(n.Loop.Axis, Lanes, max(int(n.Args[0].Range.Max), ir.Partials))
		}
	}
	switch copies, nodes := written.expansion(k.Body); {
	case threads < leastThreads && !k.Exact || threads > gpu.Threads:
		return fmt.Errorf("it takes %d threads, and a workgroup has %d to %d", threads, leastThreads, gpu.Threads)
	case copies > mostCopies:
		return fmt.Errorf("its tile has %d values, and the most is %d", copies, mostCopies)
	case s.has(func(s Split) bool { return s.Matrix }): // whose products are not copied for a tile, and whose stage only shared memory bounds
	case nodes > mostGPUNodes:
		return fmt.Errorf("it writes out %d operations, and the most is %d", nodes, mostGPUNodes)
	case depth*step > mostFills*threads:
		return fmt.Errorf("each thread stages %d iterations, and the most is %d", depth*step/threads, mostFills)
	}
	return nil
}
