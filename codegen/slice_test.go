package codegen_test

import (
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func TestOnlyALinearSumIsSliced(t *testing.T) {
	const terms = 4
	type summer = func(factor ir.Value) ir.Value
	for name, c := range map[string]struct {
		term   func(inner summer, x ir.Value) ir.Value
		sliced bool
	}{
		"a multiple":     {func(inner summer, x ir.Value) ir.Value { return inner(x).Mul(x) }, true},
		"two sums":       {func(inner summer, x ir.Value) ir.Value { return inner(x).FMA(x, inner(x.Add(1))) }, true},
		"another addend": {func(inner summer, x ir.Value) ir.Value { return inner(x).Add(x) }, false},
		"a square":       {func(inner summer, x ir.Value) ir.Value { return inner(x).Mul(inner(x)) }, false},
		"a sum of sums":  {func(inner summer, x ir.Value) ir.Value { return inner(inner(x)) }, false},
	} {
		k := irtest.Build(t, eachRow(func(b *ir.Builder, x func(ir.Value) ir.Value, out ir.Array, start, columns ir.Value) {
			out.Set(start, b.Accumulate("block", columns.Div(terms), b.Float(1), func(k, sum ir.Value) ir.Value {
				return sum.Add(c.term(func(factor ir.Value) ir.Value {
					return b.OrderedDot("group", terms, func(g ir.Value) (_, _ ir.Value) { return x(k.Mul(terms).Add(g)), factor })
				}, x(k)))
			}))
		}))
		program := wantSameOnGPU(t, k, splits{"block": {Slices: 2, Lanes: 8}}, codegen.GPU{Threads: 8, Scratch: 1 << 10}, table(3, 5*terms))
		for n := range ir.Walk(program.Body) {
			if n.Op == ir.OpLoop && n.Loop.Axis == "group" && (n.Args[0].Imm == terms/2) != c.sliced {
				t.Errorf("%s: an inner sum has %v terms", name, n.Args[0])
			}
		}
	}
}
