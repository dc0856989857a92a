package ir_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

// fragments builds a program of two subgroups of 8. Each adds A·B to zeros twice, in a shape of 4×2×8, from its own
// lines of x: four of A, then two of B. The barriers are those whose number skip is not.
func fragments(t *testing.T, skip int) *ir.Kernel {
	t.Helper()
	seed := &ir.Kernel{Name: "k", Body: []*ir.Node{{}}, Subgroup: 8, Matrix: ir.Shape{M: 4, N: 2, K: 8}}
	k, err := ir.Rewrite(seed, 16, func(r *ir.Rewriter, _ *ir.Node) bool {
		x, out, panel, sums := r.Input("x").Array(ir.F32), r.Output("out").Array(ir.F32), r.Scratch("panel", 12*32), r.Scratch("sums", 64)
		lane := r.Emit(ir.Node{Op: ir.OpLane})
		barrier := func(number int) {
			if number != skip {
				r.Emit(ir.Node{Op: ir.OpBarrier})
			}
		}
		for i := range 6 {
			line := lane.Div(8).Mul(6).Add(i)
			panel.Array(ir.F16).Set(line.Mul(16).Add(lane.Rem(8)), x.At(line.Mul(8).Add(lane.Rem(8))))
		}
		barrier(1)
		load := func(e ir.Elem, line int) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: panel.Buffer, Elem: e, Stride: 32}, lane.Div(8).Mul(6).Add(line).Mul(32))
		}
		sum := r.Accumulate("twice", 2, r.Emit(ir.Node{Op: ir.OpConst, Type: ir.FragmentC}), func(_, sum ir.Value) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpMMA}, load(ir.F16A, 0), load(ir.F16B, 4), sum)
		})
		r.Emit(ir.Node{Op: ir.OpStore, Buffer: sums.Buffer, Elem: ir.F32C, Stride: 16}, lane.Div(8).Mul(32), sum)
		barrier(2)
		out.Set(lane, sums.Array(ir.F32).At(lane))
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestEachSubgroupMultipliesItsOwnFragments(t *testing.T) {
	x, want := make([]float64, 12*8), make([]float64, 16)
	for i := range x {
		x[i] = float64(i*i%23 - 11)
	}
	for i := range want {
		subgroup, column, row := i/8, i/4%2, i%4
		for k := range 8 {
			want[i] += 2 * x[(6*subgroup+row)*8+k] * x[(6*subgroup+4+column)*8+k]
		}
	}
	buffers := [][]byte{irtest.Floats(x...), irtest.Poison(64)}
	if err := fragments(t, 0).RunThreads(buffers, nil); err != nil || !slices.Equal(buffers[1], irtest.Floats(want...)) {
		t.Errorf("got %x and %v, want %v", buffers[1], err, want)
	}
}

// A lane may not count on being the one that moves an element, even within its own subgroup.
func TestFragmentsRaceWithTheirOwnLanes(t *testing.T) {
	for _, skip := range []int{1, 2} {
		wantError(t, fragments(t, skip).RunThreads([][]byte{make([]byte, 12*32), make([]byte, 64)}, nil), "since the last barrier")
	}
}

func TestMisusedFragments(t *testing.T) {
	operand := func(k *ir.Kernel) *ir.Node { return nodesOf(k, ir.OpMMA)[0].Args[0] }
	for want, damage := range map[string]func(k *ir.Kernel){
		"needs whole subgroups":         func(k *ir.Kernel) { k.Subgroup = 5 },
		"and a matrix shape":            func(k *ir.Kernel) { k.Matrix = ir.Shape{} },
		"only to and from scratch":      func(k *ir.Kernel) { operand(k).Buffer = k.Buffers[0] },
		"the lines of f16a overlap":     func(k *ir.Kernel) { operand(k).Stride = 0 },
		"may not be aligned to 16":      func(k *ir.Kernel) { operand(k).Imm = 2 },
		"is fragment.b, want fragment.": func(k *ir.Kernel) { slices.Reverse(nodesOf(k, ir.OpMMA)[0].Args[:2]) },
		"add: argument 1 is a fragment": func(k *ir.Kernel) { n := nodesOf(k, ir.OpMMA)[0]; n.Op, n.Args = ir.OpAdd, n.Args[:2] },
		"differs within a subgroup":     func(k *ir.Kernel) { k.Subgroup = 16 },
		"is outside panel":              func(k *ir.Kernel) { operand(k).Imm = 1 << 10 },
	} {
		k := fragments(t, 0)
		damage(k)
		err := k.Verify()
		if err == nil {
			err = k.RunThreads([][]byte{make([]byte, 12*32), make([]byte, 64)}, nil)
		}
		wantError(t, err, want)
	}
}

func TestThreadsShuffleOnlyWithinSubgroups(t *testing.T) {
	k, err := onLanes(8, func(b *ir.Builder) {
		lane := b.Emit(ir.Node{Op: ir.OpLane})
		b.Output("out").Array(ir.I32).Set(lane, b.Emit(ir.Node{Op: ir.OpShuffle, Imm: 4}, lane))
	})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, k.RunThreads([][]byte{make([]byte, 32)}, nil), "only in subgroups")
	k.Subgroup = 4
	wantError(t, k.Verify(), "shuffle by 4 in subgroups of 4")
}
