package ir_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/ir"
)

// The examples list descriptions. This has what only lane programs have.
func TestListingOfALaneProgram(t *testing.T) {
	k, err := onLanes(4, func(b *ir.Builder) {
		x, stage := b.Input("x").Buffer, b.Scratch("stage", 16).Buffer
		at := b.Emit(ir.Node{Op: ir.OpBase, Buffer: x})
		b.Emit(ir.Node{Op: ir.OpPrefetch, Buffer: x, Imm: 512}, at)
		v := b.Emit(ir.Node{Op: ir.OpLoad, Buffer: x, Elem: ir.I32, Imm: 8, Stride: 4}, at)
		v = b.Emit(ir.Node{Op: ir.OpShuffle, Imm: 2}, v).And(0x0f0f0f0f)
		b.Emit(ir.Node{Op: ir.OpStore, Buffer: stage, Elem: ir.F16, Stride: 2}, b.Int(0), v.Float().Mul(0.25))
		b.Emit(ir.Node{Op: ir.OpBarrier})
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = `kernel k lanes=4
input x
scratch stage bytes=64
v0 int = base x
prefetch x[v0 + 512]
v2 int = load.i32 x[v0 + 8 + 4*lane]
v3 int = shuffle.2 v2
v5 int = and v3, 0xf0f0f0f
v7 float = float v5
v9 float = mul v7, 0.25f
store.f16 stage[0 + 2*lane] v9
barrier
`
	if diff := cmp.Diff(want, k.String()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryOpHasItsOwnName(t *testing.T) {
	seen := map[string]bool{"": true, "invalid": true}
	for op := ir.OpConst; op <= ir.OpDot8; op++ {
		if seen[op.String()] {
			t.Errorf("op %d is named %q", op, op)
		}
		seen[op.String()] = true
	}
}
