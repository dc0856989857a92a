package codegen

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// lowering is what the passes of one variant share.
type lowering struct {
	Schedule
	target Target
	gpu    *GPU         // nil for a CPU
	own    []*ir.Buffer // the description's

	partial bool // it has a fold with partial results
	shared  bool // it has a loop that threads can share
}

// A pass is one step from a description to a lane program. The builder verifies each result.
type pass struct {
	name string
	when func(lowering) bool // nil for always
	run  func(*ir.Kernel, lowering) (*ir.Kernel, error)
}

func onCPU(l lowering) bool     { return l.gpu == nil }
func onGPU(l lowering) bool     { return l.gpu != nil }
func noShuffle(l lowering) bool { return l.gpu != nil && !l.gpu.Lookup }

func exact(l lowering) bool  { return l.target.Exact }
func shares(l lowering) bool { return l.target.Exact && l.shared }

func vectorDivides(l lowering) bool { return l.target.Exact && l.target.Lanes > 1 }

func swaps(l lowering) bool { return l.has(func(s Split) bool { return s.Inner }) }
func packs(l lowering) bool { return l.gpu == nil && l.has(func(s Split) bool { return s.Stage > 1 }) }

func cutsSlices(l lowering) bool { return l.has(func(s Split) bool { return s.Slices > 1 }) }

func multiplies(l lowering) bool {
	return l.gpu == nil && l.has(func(s Split) bool { return s.Matrix })
}
func pipelines(l lowering) bool { return l.gpu != nil && l.has(func(s Split) bool { return s.Matrix }) }

func (s Schedule) has(role func(Split) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Axes)), role)
}

func reassociates(l lowering) bool { return l.gpu != nil && l.partial }

func descends(l lowering) bool { return l.gpu == nil && l.partial }

func fixes(l lowering) bool { return len(l.Sizes) > 0 }

var passes = []pass{
	{"specialize", fixes, rewriting(specialize)},
	{"legalize", nil, rewriting(legalize)}, // early, as it goes by the description's own ranges
	{"reassociate", reassociates, rewriting(reassociate)},
	{"dequantize", onGPU, rewriting(dequantize)}, // early, as it makes folds of the integer sums that dot would take
	{"slice", cutsSlices, rewriting(slice)},
	{"compensate", onGPU, rewriting(compensate)},
	{"cut", shares, rewriting(cut)},
	{"panels", packs, rewriting(panels)},
	{"interchange", swaps, rewriting(interchange)},
	{"partition", exact, rewriting(partition)},
	{"group", exact, rewriting(group)},
	{"unroll", nil, rewriting(unroll)}, // so that the shifts of packed fields are constants
	{"dot", nil, rewriting(dot)},       // before tiling, which would multiply its work
	{"pack", nil, rewriting(pack)},     // turns the bytes that dot gathered into word operations
	{"threads", onGPU, threads},        // every role but the tile
	{"descend", descends, rewriting(descend)},
	{"tile", onCPU, rewriting(tile)}, // inner axes first, so that an outer axis's copies end up next to each other
	{"tile", onGPU, rewriting(threadTiles)},
	{"divide", vectorDivides, rewriting(divide)}, // late, as tiling cancels many divisions
	{"lookup", noShuffle, rewriting(lookup)},     // late, as it hides the ranges of the entries
	{"overflow", onGPU, overflow},
	{"address", nil, rewriting(address)}, // finds which accesses are uniform and which contiguous
	{"matrix", multiplies, matrixUnit},   // goes by the addresses of a tile's factors
	{"sink", pipelines, rewriting(sink)},
	{"prefetch", onCPU, rewriting(prefetch)}, // needs the constant offsets that address split off
}

// rewriting makes a pass of a rule. A GPU's target has one lane, and its program keeps those that [threads] gave it.
func rewriting(rule func(*ir.Kernel, Schedule, Target) ir.Rule) func(*ir.Kernel, lowering) (*ir.Kernel, error) {
	return func(k *ir.Kernel, l lowering) (*ir.Kernel, error) {
		return ir.Rewrite(k, max(k.Lanes, l.target.Lanes), rule(k, l.Schedule, l.target))
	}
}

func (l lowering) run(k *ir.Kernel, trace func(pass string, k *ir.Kernel)) (_ *ir.Kernel, err error) {
	for _, p := range passes {
		if p.when != nil && !p.when(l) {
			continue
		}
		k, err = p.run(k, l)
		if err != nil {
			return nil, fmt.Errorf("pass %s: %w", p.name, err)
		}
		if trace != nil {
			trace(p.name, k)
		}
	}
	return k, nil
}

// Lower rewrites a description under a schedule into a lane program for the target.
// If trace is not nil it is shown the kernel after each pass.
func Lower(k *ir.Kernel, s Schedule, t Target, trace func(pass string, k *ir.Kernel)) (*ir.Kernel, error) {
	if err := cmp.Or(s.CheckAxes(k), s.check(k, t)); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	held := *k
	held.Exact = t.Exact || hasPartials(k)
	return lowering{Schedule: s, target: t, partial: hasPartials(k), shared: canShare(k)}.run(&held, trace)
}

// CheckAxes refuses a schedule that names an axis or a size which the description lacks, or has a negative number for one.
func (s Schedule) CheckAxes(k *ir.Kernel) error {
	for _, name := range slices.Sorted(maps.Keys(s.Sizes)) {
		if s.Sizes[name] < 1 || s.Sizes[name] > math.MaxInt32 || !slices.ContainsFunc(k.Params, func(p ir.Param) bool { return p.Name == name && p.Type == ir.Int }) {
			return fmt.Errorf("a schedule sets %s to %d: want one of the description's sizes, and a positive int32", name, s.Sizes[name])
		}
	}
	for _, axis := range slices.Sorted(maps.Keys(s.Axes)) {
		if !slices.Contains(k.Axes, axis) {
			return fmt.Errorf("a schedule names the axis %q, but those that loop are %q", axis, slices.Sorted(slices.Values(k.Axes)))
		}
		if split := s.Axes[axis]; min(split.Unroll, split.Streams, split.Tile, split.Lanes, split.Sums) < 0 {
			return fmt.Errorf("a schedule splits axis %s by a negative number", axis)
		}
	}
	return nil
}

// check refuses a schedule that could change a result or that does not fit the target.
func (s Schedule) check(k *ir.Kernel, t Target) error {
	if t.Lanes < 1 || t.Lanes&(t.Lanes-1) != 0 {
		return fmt.Errorf("the target has %d lanes, want a power of two", t.Lanes)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Prefetch)) {
		if !slices.ContainsFunc(k.Buffers, func(buf *ir.Buffer) bool { return buf.Name == name }) {
			return fmt.Errorf("the schedule prefetches %s, which is not a buffer", name)
		}
	}
	staged := stageable(k)
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		axis, split := n.Loop.Axis, s.Axes[n.Loop.Axis]
		_, reorders := reorderable(n)
		switch {
		case split.Grid || split.Major || split.Stage > 1 && !t.Exact || split.Dequantize || split.Adjacent || split.Slices > 1 || split.Floats || split.Double:
			return fmt.Errorf("axis %s has a role that only a GPU has: %v", axis, split)
		case split.Matrix && (t.Matrix == ir.Shape{} || t.Exact):
			return fmt.Errorf("axis %s has a role that only a GPU has, or a model's kernel on a CPU with a matrix unit: %v", axis, split)
		case split.Matrix && !isIntSum(n.Loop):
			return fmt.Errorf("axis %s is not an integer sum, so a CPU's matrix unit cannot take it", axis)
		case split.Unroll > 1 && (split.Step() > 1 || n.Loop.Kind == ir.Reduce || ordered(n)):
			return fmt.Errorf("axis %s cannot be unrolled: it is tiled, on lanes or a reduction", axis)
		case split.Streams > 1 && n.Loop.Kind != ir.Parallel:
			return fmt.Errorf("axis %s is not parallel, so it cannot have streams", axis)
		case split.Step() > 1 && n.Loop.Kind == ir.Fold && (split.Tile > 1 || !reorders):
			return fmt.Errorf("axis %s runs in order, so it can only be unrolled", axis)
		case split.Stage > 1 && !staged[axis]:
			return fmt.Errorf("axis %s cannot be staged: it must be the inner of two parallel axes around a fold", axis)
		case n.Loop.Kind == ir.Fold && split.Lanes > 1 && split.Sums&(split.Sums-1) != 0:
			return fmt.Errorf("axis %s has %d sums, want a power of two", axis, split.Sums)
		case split.Lanes > 1 && split.Lanes != t.Lanes:
			return fmt.Errorf("axis %s takes %d lanes, but the target has %d", axis, split.Lanes, t.Lanes)
		}
		for inner := range ir.Walk(n.Loop.Body) {
			if split.Lanes > 1 && inner.Op == ir.OpLoop && s.Axes[inner.Loop.Axis].Lanes > 1 {
				return fmt.Errorf("axes %s and %s are nested, and both take the lanes", axis, inner.Loop.Axis)
			}
		}
		if split.Step() > 1 || n.Loop.Combine != 0 {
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
