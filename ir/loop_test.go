package ir_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/crown/crown/ir"
)

// reduce combines the values, with an extent that is a constant or a parameter.
func reduce(t *testing.T, op ir.Op, values []float32, constant bool) float32 {
	k := mustBuild(t, func(b *ir.Builder) {
		x, out, n := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("n")
		if constant {
			n = b.Int(len(values))
		}
		out.Set(b.Int(0), b.Reduce(op, "i", n, x.At))
	})
	out := make([]byte, 4)
	if err := k.Run([][]byte{toBytes(values...), out}, []uint32{uint32(len(values))}); err != nil {
		t.Fatal(err)
	}
	return fromBytes[float32](out)[0]
}

func TestALongSumHasPartialResultsThatMeetInATree(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 103 {
		n := i
		if i >= 100 { // powers of two, which are no exception
			n = 128 << (i - 100)
		}
		values, partials := make([]float32, n), make([]float32, ir.Partials)
		for i := range values {
			values[i] = float32(r.NormFloat64())
			partials[i%ir.Partials] += values[i]
		}
		for half := ir.Partials / 2; half > 0; half /= 2 {
			for i := range half {
				partials[i] += partials[half+i]
			}
		}
		if got := reduce(t, ir.OpAdd, values, false); got != partials[0] {
			t.Errorf("%d terms give %v, want %v", n, got, partials[0])
		}
		if n == 0 { // which is refused
			continue
		}
		if got := reduce(t, ir.OpAdd, values, true); got != partials[0] {
			t.Errorf("a constant %d terms give %v, want %v", n, got, partials[0])
		}
	}
}

func TestExtremesOfAnyNumberOfFloats(t *testing.T) {
	for _, values := range [][]float32{{}, {-3}, {2, -1, 0}, {1, float32(math.NaN()), 3}} {
		least, greatest := float32(math.Inf(1)), float32(math.Inf(-1))
		for _, v := range values {
			least, greatest = min(least, v), max(greatest, v)
		}
		for op, want := range map[ir.Op]float32{ir.OpMin: least, ir.OpMax: greatest} {
			if got := reduce(t, op, values, false); got != want && !(math.IsNaN(float64(got)) && math.IsNaN(float64(want))) {
				t.Errorf("%v of %v is %v, want %v", op, values, got, want)
			}
		}
	}
}

func TestANegativeExtentHasNoIteration(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		out := b.Output("out").Array(ir.U8)
		b.For("i", b.Size("n").Sub(2), func(i ir.Value) { out.Set(i, i) })
	})
	if err := k.Run([][]byte{nil}, []uint32{1}); err != nil {
		t.Error(err)
	}
	wantError(t, k.Run([][]byte{nil}, []uint32{3}), "byte 0 is outside out")
}

func TestAForWhoseIterationsCollideRunsInOrder(t *testing.T) {
	type places func(b *ir.Builder, i, loaded ir.Value) (from, to ir.Value)
	for name, c := range map[string]struct {
		places
		want ir.LoopKind
	}{
		"a histogram": {func(_ *ir.Builder, _, x ir.Value) (_, _ ir.Value) { return x, x }, ir.Fold},
		"a total":     {func(b *ir.Builder, _, _ ir.Value) (_, _ ir.Value) { return b.Int(0), b.Int(0) }, ir.Fold},
		"a scan":      {func(_ *ir.Builder, i, _ ir.Value) (_, _ ir.Value) { return i, i.Add(1) }, ir.Fold},
		"in place":    {func(_ *ir.Builder, i, _ ir.Value) (_, _ ir.Value) { return i, i }, ir.Parallel},
		"pairs":       {func(_ *ir.Builder, i, _ ir.Value) (_, _ ir.Value) { return i.Mul(2), i.Mul(2).Add(1) }, ir.Parallel},
		"halves":      {func(_ *ir.Builder, i, _ ir.Value) (_, _ ir.Value) { return i, i.Add(64) }, ir.Parallel},
	} {
		k := mustBuild(t, func(b *ir.Builder) {
			x, out := b.Input("x").Array(ir.U8), b.Output("out").Array(ir.I32)
			b.For("i", 64, func(i ir.Value) {
				from, to := c.places(b, i, x.At(i))
				out.Set(to, out.At(from).Add(1))
			})
		})
		if got := k.Body[len(k.Body)-1].Loop.Kind; got != c.want {
			t.Errorf("%s: the loop is %v, want %v", name, got, c.want)
		}
	}
}
