package gpu_test

import (
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func TestEmittersRefuseWhatTheyCannotSay(t *testing.T) {
	store := func(value func(b *ir.Builder, x ir.Value) ir.Value) *ir.Kernel {
		return irtest.Build(t, func(b *ir.Builder) { b.Output("out").Array(ir.I32).Set(b.Int(0), value(b, b.Size("x"))) })
	}
	foreign := store(func(_ *ir.Builder, x ir.Value) ir.Value { return x })
	foreign.Matrix = square
	shuffled := store(func(_ *ir.Builder, x ir.Value) ir.Value { return x.Mul(x) })
	shuffled.Lanes = 2
	for n := range ir.Walk(shuffled.Body) {
		if n.Op == ir.OpMul {
			n.Op, n.Imm, n.Args = ir.OpShuffle, 1, n.Args[:1]
		}
	}
	for want, k := range map[string]*ir.Kernel{
		"add16 has no":                  store(func(b *ir.Builder, x ir.Value) ir.Value { return b.Emit(ir.Node{Op: ir.OpAdd16}, x, x) }),
		"matrices of 16x16x16":          foreign,
		"may not be aligned to 4 bytes": irtest.Build(t, func(b *ir.Builder) { b.Output("out").Store(ir.I32, b.Size("at"), b.Int(1)) }),
		"shuffle needs subgroups":       shuffled,
		"axis i is still a reduction": store(func(b *ir.Builder, x ir.Value) ir.Value {
			return b.Sum("i", 4, func(i ir.Value) ir.Value { return x.Mul(i) })
		}),
	} {
		for _, language := range []gpu.Language{gpu.SPIRV, gpu.PTX, gpu.MSL} {
			if _, err := gpu.Usual(language).Write(k); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want an error with %q", language, err, want)
			}
		}
	}
	dot := store(func(b *ir.Builder, x ir.Value) ir.Value { return b.Emit(ir.Node{Op: ir.OpDot4}, x, x, x) })
	for _, language := range []gpu.Language{gpu.SPIRV, gpu.MSL} {
		if _, err := gpu.Usual(language).Write(dot); err == nil || !strings.Contains(err.Error(), "without it") {
			t.Errorf("%s: got %v for a packed product", language, err)
		}
	}
}
