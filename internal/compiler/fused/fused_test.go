package fused

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

// exact works at a precision that holds any such sum whole.
func exact(a, b, c float32) float32 {
	wide := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(600) }
	sum := wide(a)
	rounded, _ := sum.Add(sum.Mul(sum, wide(b)), wide(c)).Float32()
	return rounded
}

func TestRoundsOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	signed := func(x float64, exponent int) float32 {
		return float32(math.Ldexp(x, exponent) * float64(1-2*r.IntN(2)))
	}
	hard := 0
	for i := range 40_000 {
		e := r.IntN(278) - 150 // c's exponent, from below the subnormals to the largest floats
		a, b, c := signed(1+r.Float64(), e/2), signed(1+r.Float64(), e-e/2-r.IntN(30)), signed(1+r.Float64()*0.99, e)
		if i%2 == 0 { // (1+t)(1-t) is a hair under 1, so the product is a hair under half of c's last place
			tiny, halfPlace := float64(1+r.IntN(200))/(1<<23), max(e-24, -150)
			a, b = signed(1+tiny, halfPlace/2), signed(1-tiny, halfPlace-halfPlace/2)
		}
		want := exact(a, b, c)
		if got := MulAdd(a, b, c); math.Float32bits(got) != math.Float32bits(want) {
			t.Fatalf("%x * %x + %x = %x, want %x", a, b, c, got, want)
		}
		if float32(float64(a)*float64(b)+float64(c)) != want {
			hard++
		}
	}
	if hard < 1000 {
		t.Errorf("only %d cases tell one rounding from two", hard)
	}
}

func TestSpecialValues(t *testing.T) {
	inf, nan, minusZero := float32(math.Inf(1)), float32(math.NaN()), float32(math.Copysign(0, -1))
	for _, c := range [][4]float32{
		{0, -1, minusZero, minusZero}, {0, 1, minusZero, 0}, {2, 3, -6, 0}, {0x1p-100, -0x1p-100, 0, minusZero},
		{inf, 2, 1, inf}, {1, 1, -inf, -inf}, {inf, 0, 1, nan}, {inf, 1, -inf, nan}, {1, nan, 1, nan},
		{math.MaxFloat32, 2, 0, inf}, {math.MaxFloat32, 2, -math.MaxFloat32, math.MaxFloat32},
	} {
		if got := MulAdd(c[0], c[1], c[2]); fmt.Sprint(got) != fmt.Sprint(c[3]) {
			t.Errorf("%v * %v + %v = %v, want %v", c[0], c[1], c[2], got, c[3])
		}
	}
}

func ExampleMulAdd() {
	x := float32(4097)
	fmt.Println(MulAdd(x, x, -float32(x*x))) // what rounding the square lost
	// Output: 1
}
