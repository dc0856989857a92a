package codegen_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

type splits = map[string]codegen.Split

// dotTargets has each way to multiply bytes.
var dotTargets = []codegen.Target{
	{Lanes: 1},
	{Lanes: 1, Dot: codegen.DotPairs}, {Lanes: 1, Dot: codegen.DotPairs, Signed: true},
	{Lanes: 1, Dot: codegen.DotQuads}, {Lanes: 1, Dot: codegen.DotQuads, Signed: true},
}

// seeds is how many cases a property gets.
func seeds(quick int) int {
	if testenv.Full() {
		return 20 * quick
	}
	return quick
}

func mustLower(t *testing.T, k *ir.Kernel, s codegen.Schedule, target codegen.Target) *ir.Kernel {
	t.Helper()
	lowered, err := codegen.Lower(k, s, target, nil)
	if err != nil {
		t.Fatalf("%v on %+v: %v", s, target, err)
	}
	return lowered
}

func countOps(k *ir.Kernel, op ir.Op) (count int) {
	for n := range ir.Walk(k.Body) {
		if n.Op == op {
			count++
		}
	}
	return count
}

// wantSameBits lowers k, and runs it before and after.
func wantSameBits(t *testing.T, k *ir.Kernel, s codegen.Schedule, target codegen.Target, args irtest.Args) *ir.Kernel {
	t.Helper()
	lowered, want := mustLower(t, k, s, target), irtest.Run(t, k, args)
	buffers, params, got := args.Bind(t, lowered)
	if err := lowered.Run(buffers, params); err != nil {
		t.Fatalf("%v on %+v: %v", s, target, err)
	}
	for _, buf := range k.Buffers {
		if buf.Access == ir.Output && !bytes.Equal(got.Bytes(buf.Name), want.Bytes(buf.Name)) {
			t.Fatalf("%v on %+v changes %s (parameters %v)", s, target, buf.Name, params)
		}
	}
	return lowered
}

// axisLoops is a kernel's loops of one name.
type axisLoops []*ir.Node

// roundable gives the axes whose extents a draw may round up without passing a kernel's limits, and to what step.
var roundable = map[string]int{"row": 64, "token": 16, "head": 8, "block": 4, "query": 4}

// ragged reports whether an extent may not be a multiple of the step.
func (loops axisLoops) ragged(step int) bool {
	return slices.ContainsFunc(loops, func(n *ir.Node) bool { return !n.Args[0].Affine().MultipleOf(step) })
}

// allows reports whether the loops may have the split, given what the other axes have.
func (loops axisLoops) allows(split codegen.Split, others splits, k *ir.Kernel) bool {
	indexes := map[*ir.Node]bool{}
	for _, n := range loops {
		indexes[n.Loop.Index] = true
	}
	varies := ir.Dependents(k.Body, func(n *ir.Node) bool { return indexes[n] })
	for _, n := range loops {
		canRound := n.Args[0].Op == ir.OpParam && split.Step() <= roundable[n.Loop.Axis]
		if split.Unroll > 1 && (n.Loop.Kind == ir.Reduce || loops.ragged(split.Unroll)) ||
			split.Tile > 1 && n.Loop.Kind != ir.Parallel || split.Lanes > 1 && n.Loop.Kind == ir.Fold ||
			loops.ragged(split.Step()) && !canRound {
			return false
		}
		for inner := range ir.Walk(n.Loop.Body) {
			if inner.Op == ir.OpLoop && split.Step() > 1 && varies[inner.Args[0]] {
				return false
			}
		}
	}
	others = maps.Clone(others)
	others[loops[0].Loop.Axis] = split
	return !nestsLanes(k.Body, others, false)
}

func nestsLanes(body []*ir.Node, axes splits, taken bool) bool {
	return slices.ContainsFunc(body, func(n *ir.Node) bool {
		if n.Op != ir.OpLoop {
			return false
		}
		takes := axes[n.Loop.Axis].Lanes > 1
		return takes && taken || nestsLanes(n.Loop.Body, axes, takes || taken)
	})
}

// drawSchedule draws a schedule that lowering must accept, and sets the source's steps to suit it.
func drawSchedule(source *irtest.Source, k *ir.Kernel, lanes int) codegen.Schedule {
	byName := map[string]axisLoops{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			byName[n.Loop.Axis] = append(byName[n.Loop.Axis], n)
		}
	}
	s := codegen.Schedule{Axes: splits{}, Prefetch: map[string]int{irtest.Pick(source, k.Buffers...).Name: irtest.Pick(source, 0, 512)}}
	source.Steps = map[string]int{}
	names, copies := slices.Sorted(maps.Keys(byName)), 1
	for _, i := range source.Perm(len(names)) {
		n := irtest.Pick(source, 2, 2, 3, 4)
		choices := []codegen.Split{{}, {Unroll: n}, {Tile: n}, {Lanes: lanes}, {Tile: n, Lanes: lanes}}
		choices = slices.DeleteFunc(choices, func(c codegen.Split) bool {
			return copies*max(c.Unroll, c.Tile) > 8 || !byName[names[i]].allows(c, s.Axes, k)
		})
		split := irtest.Pick(source, choices...)
		isParallel := !slices.ContainsFunc(byName[names[i]], func(n *ir.Node) bool { return n.Loop.Kind != ir.Parallel })
		if isParallel && source.IntN(2) == 0 {
			split.Streams, split.Tile = split.Tile, 0
		}
		if s.Axes[names[i]] = split; byName[names[i]].ragged(split.Step()) {
			source.Steps[names[i]] = split.Step()
		}
		copies *= max(split.Unroll, split.Tile, split.Streams, 1)
	}
	return s
}

func drawTarget(source *irtest.Source, turn int) codegen.Target {
	target := dotTargets[turn%len(dotTargets)]
	target.Lanes, target.Pointers = irtest.Pick(source, 1, 4, 8, 16), source.IntN(2) == 0
	return target
}

// scheduledAnywhere returns the kernels that both kinds of device can run, which any schedule is worth trying on.
func scheduledAnywhere() []*kernels.Kernel {
	own := []string{"Tally", "Group", "MatMulExperts", "MatMulGrouped", "MatMulGroupedMany", "AttendBatch", "AttendPrompt", "Unpack", "MatMulUnpacked", "Peak", "Read", "Sweep"}
	return slices.DeleteFunc(irtest.Kernels(), func(k *kernels.Kernel) bool { return k.OnlyGPU() || slices.Contains(own, k.Name) })
}

func TestNoScheduleChangesAKernelsBits(t *testing.T) {
	for i, c := range scheduledAnywhere() {
		t.Run(c.String(), func(t *testing.T) {
			t.Parallel()
			k, trials := irtest.Build(t, c.Describe), 2
			if c.Name == "MatMul" || c.Name == "Attend" {
				trials = len(dotTargets)
			}
			for trial := range irtest.Trials(c.String(), testenv.Full(), trials, seeds(trials)) {
				source := irtest.NewSource(1000*i + trial)
				source.Extreme = source.IntN(2) == 0
				target := drawTarget(source, trial)
				s := drawSchedule(source, k, target.Lanes)
				wantSameBits(t, k, s, target, irtest.Draw(t, c, source))
			}
		})
	}
}

// floatNest describes random sums of sums for each cell of a grid, with products beside additions that a careless
// pass would fuse, and with terms that only some of the axes affect.
func floatNest(b *ir.Builder, source *irtest.Source, rows, columns, size int) {
	x, out, axes := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), 0
	var term func(depth int, indexes []ir.Value) ir.Value
	term = func(depth int, indexes []ir.Value) ir.Value {
		if depth == 0 {
			at := b.Int(source.IntN(size / 2))
			for _, i := range indexes {
				at = at.Add(i.Mul(irtest.Pick(source, 0, 1, 1, 5)))
			}
			return x.At(at)
		}
		axes++
		axis := fmt.Sprint("a", axes)
		inner := func(i ir.Value) ir.Value { return term(depth-1, append(slices.Clip(indexes), i)) }
		switch source.IntN(4) {
		case 0:
			return b.Sum(axis, irtest.Pick(source, 2, 4, 8, 16), inner)
		case 1:
			return term(depth-1, indexes).Mul(term(0, indexes)).Add(term(depth-1, indexes))
		case 2:
			return b.Accumulate(axis, 4, term(0, indexes), func(i, sum ir.Value) ir.Value { return sum.Add(inner(i)) })
		}
		pair := b.Fold(axis, 6, []ir.Value{b.Float(0), term(0, indexes)}, func(i ir.Value, c []ir.Value) []ir.Value {
			return []ir.Value{c[1].Add(c[0]), inner(i)}
		})
		return pair[0].Sub(pair[1])
	}
	b.For("row", rows, func(row ir.Value) {
		b.For("column", columns, func(column ir.Value) { out.Set(row.Mul(columns).Add(column), term(3, []ir.Value{row, column})) })
	})
}

// The inputs have full mantissas and like magnitudes, so nearly every operation rounds and any other order shows.
func TestNoScheduleReordersFloats(t *testing.T) {
	const rows, columns, size = 3, 16, 1024
	for seed := range seeds(150) {
		source := irtest.NewSource(seed)
		k := irtest.Build(t, func(b *ir.Builder) { floatNest(b, source, rows, columns, size) })
		args := irtest.Args{"x": irtest.Floats(source.Normal(size, 1)...), "out": irtest.Poison(4 * rows * columns)}
		target := drawTarget(source, seed)
		wantSameBits(t, k, drawSchedule(source, k, target.Lanes), target, args)
		if slices.ContainsFunc(irtest.Run(t, k, args).Floats("out"), math.IsNaN) {
			t.Fatalf("seed %d: a NaN hides the order", seed)
		}
	}
}

func TestRefusedSchedules(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32)
		b.For("row", b.Size("rows"), func(row ir.Value) {
			out.Set(row, b.Accumulate("fold", 6, b.Float(0), func(i, sum ir.Value) ir.Value {
				return sum.Add(b.Sum("tree", 4, func(j ir.Value) ir.Value { return x.At(row.Add(i).Add(j)) }))
			}))
		})
		b.For("outer", 8, func(i ir.Value) { b.For("triangle", i.Add(1), func(j ir.Value) { out.Set(i.Mul(8).Add(j), x.At(i)) }) })
	})
	for _, c := range []struct {
		lanes int
		axes  splits
		want  string
	}{
		{0, nil, "has 0 lanes, want a power of two"},
		{6, nil, "has 6 lanes, want a power of two"},
		{4, splits{"fold": {Tile: 2}}, "axis fold runs in order"},
		{4, splits{"fold": {Lanes: 4}}, "axis fold runs in order"},
		{4, splits{"fold": {Unroll: 4}}, "axis fold: its extent is not known to be a multiple of 4"},
		{4, splits{"row": {Unroll: 2}}, "axis row: its extent is not known to be a multiple of 2"},
		{4, splits{"tree": {Unroll: 2}}, "axis tree cannot be unrolled"},
		{4, splits{"row": {Unroll: 2, Tile: 2}}, "axis row cannot be unrolled"},
		{4, splits{"row": {Lanes: 8}}, "axis row takes 8 lanes, but the target has 4"},
		{8, splits{"tree": {Lanes: 8}}, "axis tree has 4 terms for 8 lanes"},
		{4, splits{"row": {Lanes: 4}, "tree": {Lanes: 4}}, "axes row and tree are nested"},
		{4, splits{"outer": {Tile: 2}}, "the extent of axis triangle depends on a tiled axis"},
		{4, splits{"outer": {Lanes: 4}}, "the extent of axis triangle differs between lanes"},
		{4, splits{"row": {Grid: true}}, "axis row has a role that only a GPU has"},
		{4, splits{"fold": {Stage: 2}}, "axis fold has a role that only a GPU has"},
		{4, splits{"fold": {Dequantize: true}}, "axis fold has a role that only a GPU has"},
	} {
		_, err := codegen.Lower(k, codegen.Schedule{Axes: c.axes}, codegen.Target{Lanes: c.lanes}, nil)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got error %v, want one with %q", err, c.want)
		}
	}
	_, err := codegen.Lower(k, codegen.Schedule{Prefetch: map[string]int{"y": 64}}, codegen.Portable(), nil)
	if !strings.Contains(fmt.Sprint(err), "prefetches y, which is not a buffer") {
		t.Errorf("got error %v", err)
	}
}

func TestAnAxisThatReusesScratchStaysALoop(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		x, out, kept := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), b.Scratch("kept", 16).Array(ir.F32)
		b.For("row", 2, func(row ir.Value) {
			b.For("i", 4, func(i ir.Value) { kept.Set(i, x.At(row.Mul(4).Add(i))) })
			out.Set(row, kept.At(b.Int(3)))
		})
	})
	args := irtest.Args{"x": irtest.Floats(1, 2, 3, 4, 5, 6, 7, 8), "out": irtest.Poison(8)}
	wantSameBits(t, k, codegen.Schedule{Axes: splits{"i": {Tile: 2}, "row": {Unroll: 2}}}, codegen.Portable(), args)
	_, err := codegen.Lower(k, codegen.Schedule{Axes: splits{"row": {Tile: 2}}}, codegen.Portable(), nil)
	if want := "axis row write the same bytes of kept"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
