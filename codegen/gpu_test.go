package codegen_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
)

var roomyGPU = codegen.GPU{Threads: 1024, Scratch: 1 << 20, Dot: true}

// runThreads reports how a GPU's lane program races, or differs from its description.
func runThreads(t *testing.T, k, program *ir.Kernel, args irtest.Args) error {
	t.Helper()
	want, params, _ := args.Bind(t, k)
	call := vktest.NewCall(t, program, want, params)
	if err := k.Run(want, params); err != nil {
		t.Fatal(err)
	}
	if err := program.RunThreads(call.Buffers, params); err != nil {
		return err
	}
	return verify.Near(program, call.Buffers, want)
}

func wantSameOnGPU(t *testing.T, k *ir.Kernel, axes splits, gpu codegen.GPU, args irtest.Args) *ir.Kernel {
	t.Helper()
	s := codegen.Schedule{Axes: axes}
	program, err := codegen.LowerGPU(k, s, gpu, nil)
	if err == nil {
		err = runThreads(t, k, program, args)
	}
	if err != nil {
		t.Fatalf("%v: %v", s, err)
	}
	return program
}

// drawGPUAxes gives each axis roles that its kind of loop can have. Some choices will still be refused.
func drawGPUAxes(source *irtest.Source, k *ir.Kernel) splits {
	axes, dequantized := splits{}, false
	onGrid := source.IntN(3)
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		if _, drawn := axes[n.Loop.Axis]; drawn {
			continue
		}
		split := codegen.Split{Lanes: irtest.Pick(source, 1, 1, 2, 4, 16)}
		switch kind := n.Loop.Kind; {
		case kind == ir.Parallel:
			split.Grid, split.Tile = onGrid > 0, irtest.Pick(source, 1, 1, 2, 3)
			split.Major = source.IntN(3) == 0
			onGrid--
		case (kind == ir.Fold || dequantized) && source.IntN(2) == 0:
			split = codegen.Split{Stage: irtest.Pick(source, 2, 3, 8)}
		}
		if n.Loop.Axis == "block" && n.Loop.Kind == ir.Fold {
			dequantized = source.IntN(2) == 0
			split.Dequantize, split.Slices = dequantized, irtest.Pick(source, 1, 2, 3, 8)
		}
		axes[n.Loop.Axis] = split
	}
	return axes
}

func TestAnyGPUScheduleIsRightOrRefused(t *testing.T) {
	for i, c := range scheduledAnywhere() {
		if c.Name == "Attend" { // which has a loop of its own length for each query, as suits only a CPU
			continue
		}
		t.Run(c.String(), func(t *testing.T) {
			k, source, wanted := irtest.Build(t, c.Describe), irtest.NewSource(i), irtest.Trials(c.String(), testenv.Full(), 1, seeds(1))
			if c.Name == "MatMul" || !strings.Contains(c.String(), "/") {
				wanted *= 3
			}
			for tries := 0; wanted > 0; tries++ {
				s := codegen.Schedule{Axes: drawGPUAxes(source, k)}
				gpu := codegen.GPU{Threads: 64, Scratch: 32 << 10, Dot: source.IntN(2) == 0, Subgroup: irtest.Pick(source, 0, 0, 4, 8, 32, 64)}
				program, err := codegen.LowerGPU(k, s, gpu, nil)
				if err != nil && tries > seeds(100) {
					t.Fatalf("nearly all schedules are refused, as is %v: %v", s, err)
				}
				if err != nil {
					continue
				}
				wanted--
				if err := runThreads(t, k, program, irtest.Draw(t, c, source)); err != nil {
					t.Fatalf("%v on %+v: %v", s, gpu, err)
				}
			}
		})
	}
}

// table draws arguments for the kernels below, which take a matrix x and write at most as much.
func table(rows, columns int) irtest.Args {
	return irtest.Args{
		"x": irtest.Floats(irtest.NewSource(rows).Normal(rows*columns, 1)...), "out": irtest.Poison(4 * rows * columns),
		"rows": rows, "columns": columns,
	}
}

// eachRow declares a kernel over a table, and gives body a row's elements in x and where the row starts in out.
func eachRow(body func(b *ir.Builder, x func(i ir.Value) ir.Value, out ir.Array, start, columns ir.Value)) func(*ir.Builder) {
	return func(b *ir.Builder) {
		x, out, rows, columns := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("rows"), b.Size("columns")
		b.For("row", rows, func(row ir.Value) {
			start := row.Mul(columns)
			body(b, func(i ir.Value) ir.Value { return x.At(start.Add(i)) }, out, start, columns)
		})
	}
}

var sumAndPeak = eachRow(func(b *ir.Builder, x func(ir.Value) ir.Value, out ir.Array, start, columns ir.Value) {
	both := b.Fold("column", columns, []ir.Value{b.Float(7), b.Float(-0.5)}, func(i ir.Value, c []ir.Value) []ir.Value {
		return []ir.Value{c[0].Add(x(i)), x(i).Max(c[1])}
	})
	out.Set(start, both[0].Mul(both[1]))
})

// reversed goes through scratch, so every thread reads what another wrote.
var reversed = eachRow(func(b *ir.Builder, x func(ir.Value) ir.Value, out ir.Array, start, columns ir.Value) {
	row := b.Scratch("row", 4*64).Array(ir.F32)
	b.For("column", columns, func(i ir.Value) { row.Set(i, x(i)) })
	b.For("column", columns, func(i ir.Value) { out.Set(start.Add(i), row.At(columns.Sub(1).Sub(i))) })
})

// gram multiplies each row by every row, of as many as there are columns.
func gram(b *ir.Builder) {
	x, out, rows, columns := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("rows"), b.Size("columns")
	b.For("row", rows, func(row ir.Value) {
		b.For("other", columns, func(other ir.Value) {
			out.Set(row.Mul(columns).Add(other), b.OrderedDot("column", columns, func(i ir.Value) (_, _ ir.Value) {
				return x.At(row.Mul(columns).Add(i)), x.At(other.Mul(columns).Add(i))
			}))
		})
	})
}

func TestSplitKCountsTheStartOnce(t *testing.T) {
	for _, lanes := range []int{2, 8, 16, 128} {
		for _, columns := range []int{1, 5, 130} {
			wantSameOnGPU(t, irtest.Build(t, sumAndPeak), splits{"row": {Tile: 2, Lanes: 2}, "column": {Lanes: lanes}}, roomyGPU, table(9, columns))
		}
	}
}

func TestScratchOverflowsToAWorkspace(t *testing.T) {
	k, axes := irtest.Build(t, reversed), splits{"row": {Grid: true}, "column": {Lanes: 16}}
	for limit, want := range map[int]int{256: 0, 255: 256} {
		program := wantSameOnGPU(t, k, axes, codegen.GPU{Threads: 16, Scratch: limit}, table(3, 37))
		if program.Workspace() != want || program.ScratchSize() != 256-want {
			t.Errorf("with %d bytes: %d in scratch and %d in the workspace", limit, program.ScratchSize(), program.Workspace())
		}
	}
}

// Each barrier of these programs is needed, so the race checker must miss none of them.
func TestEveryMissingBarrierIsNoticed(t *testing.T) {
	for _, c := range []struct {
		describe func(*ir.Builder)
		axes     splits
		barriers int
	}{
		{reversed, splits{"column": {Lanes: 8}}, 2},
		{gram, splits{"row": {Grid: true, Lanes: 4}, "other": {Grid: true, Tile: 2, Lanes: 2}, "column": {Stage: 4}}, 2},
		{gram, splits{"row": {Grid: true}, "column": {Lanes: 16}}, 2},
		{gram, splits{"row": {Grid: true}, "other": {Grid: true}, "column": {Lanes: 8}}, 1},
	} {
		k, args := irtest.Build(t, c.describe), table(13, 11)
		program := wantSameOnGPU(t, k, c.axes, roomyGPU, args)
		wantNeededBarriers(t, k, program, args, c.barriers)
	}
}

func wantNeededBarriers(t *testing.T, k, program *ir.Kernel, args irtest.Args, barriers int) {
	t.Helper()
	if got := countOps(program, ir.OpBarrier); got != barriers {
		t.Errorf("%d barriers, want %d:\n%v", got, barriers, program)
	}
	for barrier := range ir.Walk(program.Body) {
		if barrier.Op != ir.OpBarrier {
			continue
		}
		without, err := ir.Rewrite(program, program.Lanes, func(_ *ir.Rewriter, n *ir.Node) bool { return n == barrier })
		if err == nil {
			err = runThreads(t, k, without, args)
		}
		if !strings.Contains(fmt.Sprint(err), "since the last barrier") {
			t.Errorf("without %v: got %v, want a race:\n%v", barrier, err, program)
		}
	}
}

func TestShufflesTakeThePlaceOfBarriers(t *testing.T) {
	k, args := irtest.Build(t, gram), table(35, 35)
	args["rows"] = 2
	axes := splits{"row": {Grid: true}, "other": {Lanes: 2}, "column": {Lanes: 32}}
	for _, c := range []struct{ subgroup, shuffles, barriers int }{{0, 0, 2}, {2, 0, 2}, {4, 1, 2}, {8, 2, 2}, {32, 4, 2}, {64, 5, 0}, {128, 5, 0}} {
		gpu := roomyGPU
		gpu.Subgroup = c.subgroup
		program := wantSameOnGPU(t, k, axes, gpu, args)
		if got := countOps(program, ir.OpShuffle); got != c.shuffles || (program.Subgroup > 0) != (got > 0) || program.Lanes < c.subgroup {
			t.Errorf("subgroups of %d: %d shuffles, want %d:\n%v", c.subgroup, got, c.shuffles, program)
		}
		wantNeededBarriers(t, k, program, args, c.barriers)
	}
}

func TestAdjacentTilesReadOnlyToTheirOwnEnd(t *testing.T) {
	for _, rows := range []int{1, 4, 5, 31, 32, 34} {
		args := table(irtest.RoundUp(rows, 4), 3)
		args["rows"] = rows
		wantSameOnGPU(t, irtest.Build(t, sumAndPeak), splits{"row": {Grid: true, Adjacent: true, Tile: 4, Lanes: 8}, "column": {Lanes: 2}}, roomyGPU, args)
	}
}

func TestCompensationStandsInForFusing(t *testing.T) {
	k := irtest.Build(t, eachRow(func(_ *ir.Builder, x func(ir.Value) ir.Value, out ir.Array, start, columns ir.Value) {
		sin, _ := x(columns.Sub(1)).Mul(1e5).SinCos()
		out.Set(start, sin)
	}))
	for _, compensate := range []bool{false, true} {
		program, err := codegen.LowerGPU(k, codegen.Schedule{Compensate: compensate}, roomyGPU, nil)
		if err != nil {
			t.Fatal(err)
		}
		unfused, err := ir.Rewrite(program, 1, func(r *ir.Rewriter, n *ir.Node) bool {
			if args := n.Args; n.Op == ir.OpFMA {
				r.Bind(n, r.Image(args[0]).Mul(r.Image(args[1])).Add(r.Image(args[2])))
			}
			return n.Op == ir.OpFMA
		})
		if err != nil {
			t.Fatal(err)
		}
		if err := runThreads(t, k, unfused, table(100, 1)); (err == nil) != compensate {
			t.Errorf("compensate is %v, and the error %v", compensate, err)
		}
	}
}

func TestRefusedGPUSchedules(t *testing.T) {
	fold := func(step func(x, acc ir.Value) ir.Value) func(*ir.Builder) {
		return eachRow(func(b *ir.Builder, x func(ir.Value) ir.Value, out ir.Array, start, columns ir.Value) {
			out.Set(start, b.Accumulate("column", columns, b.Float(0), func(i, acc ir.Value) ir.Value { return step(x(i), acc) }))
		})
	}
	horner := fold(func(x, acc ir.Value) ir.Value { return acc.FMA(0.5, x) })
	feedback := fold(func(x, acc ir.Value) ir.Value { return acc.Add(x.Mul(acc)) })
	for _, c := range []struct {
		describe func(*ir.Builder)
		axes     splits
		want     string
	}{
		{horner, splits{"column": {Lanes: 4}}, "does more than add"},
		{feedback, splits{"column": {Lanes: 4}}, "does more than add"},
		{horner, splits{"column": {Dequantize: true}}, "not one sum of floats"},
		{gram, splits{"row": {Lanes: 3}}, "want a power of two"},
		{gram, splits{"column": {Grid: true}}, "column is not parallel"},
		{gram, splits{"row": {Stage: 2}}, "row is not a fold"},
		{gram, splits{"column": {Stage: 2, Lanes: 2}}, "both staged and on lanes"},
		{gram, splits{"other": {Grid: true}}, "inside an axis that is not"},
		{reversed, splits{"row": {Grid: true}, "column": {Grid: true}}, "does not enclose every statement"},
		{gram, splits{"row": {Lanes: 16}, "other": {Lanes: 16}}, "takes 256 threads"},
		{gram, splits{"row": {Lanes: 16}, "column": {Stage: 32}}, "takes 2048 bytes of shared memory"},
	} {
		_, err := codegen.LowerGPU(irtest.Build(t, c.describe), codegen.Schedule{Axes: c.axes}, codegen.GPU{Threads: 128, Scratch: 1024}, nil)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want an error with %q", c.axes, err, c.want)
		}
	}
}
