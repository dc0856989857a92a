package codegen

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

// A pass makes a rule for rewriting one kernel. The builder verifies each result.
type pass struct {
	name string
	rule func(k *ir.Kernel, s Schedule, t Target) ir.Rule
}

var passes = []pass{
	{"legalize", legalize}, // first, as it goes by the description's own ranges
	{"unroll", unroll},     // early, so that the shifts of packed fields are constants
	{"dot", dot},           // before tiling, which would multiply its work
	{"pack", pack},         // turns the bytes that dot gathered into word operations
	{"tile", tile},         // inner axes first, so that an outer axis's copies end up next to each other
	{"address", address},   // finds which accesses are uniform and which contiguous
	{"prefetch", prefetch}, // needs the constant offsets that address split off
}

// Lower rewrites a description under a schedule into a lane program for the target.
// If trace is not nil it is shown the kernel after each pass.
func Lower(k *ir.Kernel, s Schedule, t Target, trace func(pass string, k *ir.Kernel)) (*ir.Kernel, error) {
	if err := s.check(k, t); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	for _, p := range passes {
		var err error
		if k, err = ir.Rewrite(k, t.Lanes, p.rule(k, s, t)); err != nil {
			return nil, fmt.Errorf("pass %s: %w", p.name, err)
		}
		if trace != nil {
			trace(p.name, k)
		}
	}
	return k, nil
}

// check refuses a schedule that could change a result or that does not fit the target. It lets a schedule name an
// axis that the kernel lacks, since an axis of extent 1 leaves no loop.
func (s Schedule) check(k *ir.Kernel, t Target) error {
	if t.Lanes < 1 || t.Lanes&(t.Lanes-1) != 0 {
		return fmt.Errorf("the target has %d lanes, want a power of two", t.Lanes)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Prefetch)) {
		if !slices.ContainsFunc(k.Buffers, func(buf *ir.Buffer) bool { return buf.Name == name }) {
			return fmt.Errorf("the schedule prefetches %s, which is not a buffer", name)
		}
	}
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		axis, split := n.Loop.Axis, s.Axes[n.Loop.Axis]
		switch {
		case split.Grid || split.Stage > 1 || split.Dequantize || split.Adjacent || split.Matrix:
			return fmt.Errorf("axis %s has a role that only a GPU has: %v", axis, split)
		case split.Unroll > 1 && (split.Step() > 1 || n.Loop.Kind == ir.Reduce):
			return fmt.Errorf("axis %s cannot be unrolled: it is tiled, on lanes or a reduction", axis)
		case split.Streams > 1 && n.Loop.Kind != ir.Parallel:
			return fmt.Errorf("axis %s is not parallel, so it cannot have streams", axis)
		case split.Step() > 1 && n.Loop.Kind == ir.Fold:
			return fmt.Errorf("axis %s runs in order, so it can only be unrolled", axis)
		case split.Lanes > 1 && split.Lanes != t.Lanes:
			return fmt.Errorf("axis %s takes %d lanes, but the target has %d", axis, split.Lanes, t.Lanes)
		}
		for inner := range ir.Walk(n.Loop.Body) {
			if split.Lanes > 1 && inner.Op == ir.OpLoop && s.Axes[inner.Loop.Axis].Lanes > 1 {
				return fmt.Errorf("axes %s and %s are nested, and both take the lanes", axis, inner.Loop.Axis)
			}
		}
		if split.Step() > 1 || n.Loop.Kind == ir.Reduce {
			if buf := overwritten(k, n.Loop); buf != nil {
				return fmt.Errorf("the iterations of axis %s write the same bytes of %s, so they cannot run side by side", axis, buf.Name)
			}
		}
	}
	return nil
}

// overwritten returns a buffer in which each iteration of the loop stores a value of its own at one place, if there is one.
func overwritten(k *ir.Kernel, loop *ir.Loop) *ir.Buffer {
	moves := dependsOn(k, is(loop.Index))
	for n := range ir.Walk(loop.Body) {
		if n.Op.Stores() && !moves(n.Args[0]) && moves(n.Args[1]) {
			return n.Buffer
		}
	}
	return nil
}

// dependsOn tests whether a node of k can change with one that seed accepts.
func dependsOn(k *ir.Kernel, seed func(*ir.Node) bool) func(*ir.Node) bool {
	set := ir.Dependents(k.Body, seed)
	return func(n *ir.Node) bool { return set[n] || seed(n) }
}

func is(node *ir.Node) func(*ir.Node) bool { return func(n *ir.Node) bool { return n == node } }
