package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/ir"
)

func columnSums(b *ir.Builder) {
	m, n := b.Size("m"), b.Size("n")
	x, out := b.Input("x").Tensor(ir.F32, m, n), b.Output("out").Tensor(ir.F32, n)
	b.For("j", n, func(j ir.Value) { out.Set(b.Sum("i", m, func(i ir.Value) ir.Value { return x.At(i, j) }), j) })
}

func windowSums(b *ir.Builder) {
	n, window := b.Size("n"), b.Size("window")
	x, out := b.Input("x").Tensor(ir.F32, n), b.Output("out").Tensor(ir.F32, n)
	b.For("j", n.Sub(window), func(j ir.Value) {
		out.Set(b.Sum("i", window, func(i ir.Value) ir.Value { return x.At(j.Add(i)) }), j)
	})
}

func everyThirdByte(b *ir.Builder) {
	n := b.Size("n")
	x, out := b.Input("x").Tensor(ir.U8, n, 3), b.Output("out").Tensor(ir.U8, n)
	b.For("j", n, func(j ir.Value) { out.Set(x.At(j, 0).Add(x.At(j, 1)).Add(x.At(j, 2)), j) })
}

func product64(b *ir.Builder) {
	n := b.Size("n")
	x, y, out := b.Input("x").Tensor(ir.F64, n, n), b.Input("y").Tensor(ir.F64, n, n), b.Output("out").Tensor(ir.F64, n, n)
	b.For("i", n, func(i ir.Value) {
		b.For("j", n, func(j ir.Value) {
			out.Set(b.OrderedDot("l", n, func(l ir.Value) (_, _ ir.Value) { return x.At(i, l), y.At(l, j) }), i, j)
		})
	})
}

func chooseForAVX2(t *testing.T, describe func(*ir.Builder)) codegen.Schedule {
	t.Helper()
	k, err := ir.Build("k", describe)
	if err != nil {
		t.Fatal(err)
	}
	sets := emit.ISAs()
	sp, err := plan.For(k, sets[slices.IndexFunc(sets, func(set emit.ISA) bool { return set.Name == "avx2" })], nil)
	if err != nil {
		t.Fatal(err)
	}
	s, err := sp.Choose()
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestTheLanesGoWhereTheyPay(t *testing.T) {
	for name, describe := range map[string]func(*ir.Builder){"columns": columnSums, "windows": windowSums} {
		if s := chooseForAVX2(t, describe); s.Axes["j"].Lanes != 8 {
			t.Errorf("%s {%v}: want the lanes on j", name, s)
		}
	}
	if s := chooseForAVX2(t, everyThirdByte); strings.Contains(s.String(), "lanes") {
		t.Errorf("{%v} fills lanes a byte at a time", s)
	}
}

func TestATileOfWideValuesFitsTheRegisters(t *testing.T) {
	s := chooseForAVX2(t, product64)
	if sums := 2 * s.Get("i", codegen.Tile) * s.Get("j", codegen.Tile); sums < 8 || sums > 14 {
		t.Errorf("{%v} has %d registers of sums", s, sums)
	}
}
