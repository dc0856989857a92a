package ir_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func mapFloats(t *testing.T, f func(ir.Value) ir.Value, xs []float32) []float32 {
	t.Helper()
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32)
		b.For("i", len(xs), func(i ir.Value) { out.Set(i, f(x.At(i))) })
	})
	out := make([]byte, 4*len(xs))
	if err := k.Run([][]byte{toBytes(xs...), out}, nil); err != nil {
		t.Fatal(err)
	}
	return fromBytes[float32](out)
}

// spreadOver draws from [lo, hi]: evenly, at every magnitude, and at multiples of step, where the reduced argument
// is least or greatest.
func spreadOver(lo, hi, step float64) []float32 {
	n := 10_000
	if testenv.Full() {
		n = 1_000_000
	}
	r, xs := rand.New(rand.NewPCG(1, 2)), []float32{float32(lo), 0, float32(hi)}
	for range n {
		x := lo + (hi-lo)*r.Float64()
		xs = append(xs, float32(x), float32(math.Ldexp(x, -r.IntN(40))), float32(math.Trunc(x/step)*step))
	}
	return xs
}

func TestExpIsWithinTwoUlp(t *testing.T) {
	xs := spreadOver(-86, 88, math.Ln2/2)
	for i, got := range mapFloats(t, ir.Value.Exp, xs) {
		want := math.Exp(float64(xs[i]))
		if ulps := math.Abs(float64(got)-want) / math.Ldexp(1, math.Ilogb(want)-23); !(ulps <= 2) {
			t.Fatalf("exp(%v) = %v, %.2f ulp from %v", xs[i], got, ulps, want)
		}
	}
}

func TestExpHoldsItsArgument(t *testing.T) {
	inf := float32(math.Inf(1))
	got := mapFloats(t, ir.Value.Exp, []float32{0, -86, -87, -inf, 88, 89, inf})
	if low, high := got[1], got[4]; !slices.Equal(got, []float32{1, low, low, low, high, high, high}) {
		t.Errorf("got %v", got)
	}
}

func TestLogIsWithinTwoUlp(t *testing.T) {
	r, xs := rand.New(rand.NewPCG(1, 2)), spreadOver(0, 4, math.Sqrt2/4)
	for range xs {
		xs = append(xs, math.Float32frombits(r.Uint32()>>r.IntN(12)), 1+float32(math.Ldexp(r.Float64()-0.5, -r.IntN(24))))
	}
	xs = append(xs, 1, -1, math.SmallestNonzeroFloat32, -math.SmallestNonzeroFloat32, math.MaxFloat32,
		float32(math.Copysign(0, -1)), float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()))
	for i, result := range mapFloats(t, ir.Value.Log, xs) {
		got, want := float64(result), math.Log(float64(xs[i]))
		if got == want || math.IsNaN(got) && math.IsNaN(want) {
			continue
		}
		if ulps := math.Abs(got-want) / math.Ldexp(1, math.Ilogb(want)-23); !(ulps <= 2) {
			t.Fatalf("log(%v) = %v, %.2f ulp from %v", xs[i], got, ulps, want)
		}
	}
}

func TestSinCosIsWithinItsBound(t *testing.T) {
	xs := spreadOver(-1e6, 1e6, math.Pi/4)
	sines := mapFloats(t, func(x ir.Value) ir.Value { sin, _ := x.SinCos(); return sin }, xs)
	cosines := mapFloats(t, func(x ir.Value) ir.Value { _, cos := x.SinCos(); return cos }, xs)
	for i, x := range xs {
		sin, cos := math.Sincos(float64(x))
		if off := max(math.Abs(float64(sines[i])-sin), math.Abs(float64(cosines[i])-cos)); !(off <= 2e-7) {
			t.Fatalf("at %v: got %v and %v, want %v and %v", x, sines[i], cosines[i], sin, cos)
		}
	}
}

func TestAbs(t *testing.T) {
	got := mapFloats(t, ir.Value.Abs, []float32{-2, 3, float32(math.Copysign(0, -1))})
	if !slices.Equal(toBytes(got...), toBytes[float32](2, 3, 0)) {
		t.Errorf("got %v", got)
	}
}
