package codegen

import (
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

// Bases lists the ways to give an exact target's lanes to a description's axes. The first gives them to none, and the
// others leave no nest without lanes that could have them.
func Bases(k *ir.Kernel, t Target) []Schedule {
	const most = 32
	bases, staged := []Schedule{{}}, stageable(k)
	if t.Lanes == 1 {
		return bases
	}
	loops := loopsOf(k)
	axes := slices.DeleteFunc(slices.Sorted(maps.Keys(loops)), func(axis string) bool {
		return !every(loops[axis], func(n *ir.Node) bool { return takesLanes(k, n, t.Lanes) })
	})
	fits := func(s Schedule, axis string) bool { return s.With(axis, Lanes, t.Lanes).check(k, t) == nil }
	var extend func(s Schedule, rest []string)
	extend = func(s Schedule, rest []string) {
		switch {
		case len(bases) == most:
		case len(rest) > 0:
			if axis := rest[0]; fits(s, axis) && staged[axis] {
				extend(s.With(axis, Lanes, t.Lanes).With(axis, Stage, usualStage), rest[1:])
			} else if fits(s, axis) {
				extend(s.With(axis, Lanes, t.Lanes), rest[1:])
			}
			extend(s, rest[1:])
		case len(s.Axes) > 0 && every(axes, func(axis string) bool { return s.Axes[axis].Lanes > 1 || !fits(s, axis) }):
			bases = append(bases, s)
		}
	}
	const mostAxes = 12 // each doubles the work
	axes = axes[:min(len(axes), mostAxes)]
	extend(Schedule{}, axes)
	return bases
}

// usualStage keeps the panels of a product of some thousand terms in the second cache.
const usualStage = 4

func every[T any](all []T, test func(T) bool) bool {
	return !slices.ContainsFunc(all, func(v T) bool { return !test(v) })
}

// loopsOf lists each axis's loops.
func loopsOf(k *ir.Kernel) map[string][]*ir.Node {
	loops := map[string][]*ir.Node{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			loops[n.Loop.Axis] = append(loops[n.Loop.Axis], n)
		}
	}
	return loops
}

func takesLanes(k *ir.Kernel, n *ir.Node, lanes int) bool {
	if _, ok := reorderable(n); !ok && n.Loop.Kind == ir.Fold {
		return false
	}
	return sideBySide(k, n) && (n.Loop.Kind != ir.Reduce || n.Args[0].Range.Min >= int64(lanes))
}

// sideBySide reports whether the iterations of the loop n take one path, and have no scratch in common.
func sideBySide(k *ir.Kernel, n *ir.Node) bool {
	moves, f := dependsOn(k, is(n.Loop.Index)), footprintOf(n)
	for inner := range ir.Walk(n.Loop.Body) {
		if inner.Op == ir.OpLoop && moves(inner.Args[0]) {
			return false
		}
	}
	reused := func(a access) bool {
		return a.writes && a.buffer.Access == ir.Scratch && slices.Contains(f, access{a.buffer, false})
	}
	return !slices.ContainsFunc(f, reused) && overwritten(k, n.Loop) == nil
}

// addExactAxis is [Space.addAxis] for a target that takes any extent.
func (sp *Space) addExactAxis(k *ir.Kernel, loops []*ir.Node, t Target) {
	axis := loops[0].Loop.Axis
	lanes := sp.Base.Get(axis, Lanes)
	within := func(values ...int) []int {
		return slices.DeleteFunc(values, func(v int) bool {
			return !every(loops, func(n *ir.Node) bool { return int64(v*lanes) <= max(n.Args[0].Range.Max, int64(lanes)) })
		})
	}
	switch apart := every(loops, func(n *ir.Node) bool { return n.Loop.Kind == ir.Parallel && sideBySide(k, n) }); {
	case apart && every(loops, func(n *ir.Node) bool { return sp.Base.runsRows(k, n) }):
		sp.Add(axis, Streams, within(1, 2, 3, 4)...)
	case apart:
		sp.Add(axis, Tile, within(1, 2, 3, 4, 5, 6, 8, 12)...)
	case !every(loops, func(n *ir.Node) bool { return n.Loop.Kind == ir.Fold && !ordered(n) }):
	case lanes > 1:
		sp.Add(axis, Sums, within(1, 2, 4)...)
	default:
		sp.Add(axis, Unroll, within(1, 2, 4, 8)...)
	}
	if sp.Base.Get(axis, Stage) > 1 {
		sp.Add(axis, Stage, 1, 2, 3, 4, 6, 8, 12, 16, 32)
	}
	if t.Lanes > 1 && every(loops, func(n *ir.Node) bool { return enclosed(k, n) != nil }) {
		sp.Add(axis, Inner, 1)
	}
}

// runsRows reports whether each iteration of the loop n has the lanes go along a row of its own. Neighbouring rows that are
// read side by side defeat a core's prefetchers, and distant ones do not.
func (s Schedule) runsRows(k *ir.Kernel, n *ir.Node) bool {
	return enclosed(k, n) == nil && slices.ContainsFunc(n.Loop.Body, func(inner *ir.Node) bool {
		return inner.Op == ir.OpLoop && s.Axes[inner.Loop.Axis].Lanes > 1
	})
}

// addPrefetches adds a choice for each of the caller's buffers that the kernel reads.
func (sp *Space) addPrefetches(k *ir.Kernel) {
	read := map[*ir.Buffer]bool{}
	for n := range ir.Walk(k.Body) {
		read[n.Buffer] = read[n.Buffer] || n.Op.Loads()
	}
	for _, buf := range k.Arguments() {
		if read[buf] {
			sp.Add(buf.Name, Prefetch, 256, 1<<10, 4<<10)
		}
	}
}
