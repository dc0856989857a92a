package ir

import "math"

// These functions are made of small ops, so every target gives the same bits for them.

// shifter rounds to an integer whatever is added to it, and leaves that integer in the sum's low bits.
const shifter = 0x1.8p23

// infinityBits is the least magnitude that is not finite, as an integer.
const infinityBits = 0xff << 23

// Abs is a float's magnitude.
func (v Value) Abs() Value { return v.Cast().And(math.MaxInt32).Cast() }

// IfFinite is yes where the float v is neither infinite nor a NaN, and no elsewhere. It tests the bits, since a GPU's
// compiler may assume that floats are finite.
func (v Value) IfFinite(yes, no Value) Value { return v.Abs().Cast().IfLess(infinityBits, yes, no) }

// Exp is e^v within 2 ulp, for v held to [-86, 88], where the result is neither subnormal nor infinite. A NaN stays one.
func (v Value) Exp() Value {
	const ln2High = 0x1.62e4p-1 // short enough that its multiples are exact
	const bias = 127            // of a float's exponent
	if v.Node == nil {
		fail("exp: argument 1 is not a value of this kernel")
	}
	x := v.b.Float(88).Min(v.b.Float(-86).Max(v))
	shifted := x.FMA(math.Log2E, shifter)
	n := shifted.Sub(shifter)
	r := n.FMA(ln2High-math.Ln2, n.FMA(-ln2High, x))
	power := r.polynomial(1, 1, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040)
	return power.Mul(shifted.Cast().Add(bias).Shl(23).Cast())
}

// SinCos is the sine and cosine of v, within 2e-7 for |v| up to a million.
func (v Value) SinCos() (sin, cos Value) {
	const (
		high = 0x1.921fb6p0 // π/2 in three floats
		mid  = -0x1.777a5cp-25
		low  = math.Pi/2 - high - mid
	)
	shifted := v.FMA(2/math.Pi, shifter)
	n, quadrant := shifted.Sub(shifter), shifted.Cast()
	r := n.FMA(-low, n.FMA(-mid, n.FMA(-high, v)))
	r2 := r.Mul(r)
	s := r2.polynomial(-1./6, 1./120, -1./5040, 1./362880).FMA(r2.Mul(r), r)
	c := r2.polynomial(1, -1./2, 1./24, -1./720, 1./40320, -1./3628800)
	sineIn := func(q Value) Value { return q.And(1).IfLess(1, s, c).Cast().Xor(q.And(2).Shl(30)).Cast() }
	return sineIn(quadrant), sineIn(quadrant.Add(1))
}

// polynomial evaluates c[0] + c[1]*v + ... by Horner's rule.
func (v Value) polynomial(c ...float64) Value {
	sum := v.b.Float(c[len(c)-1])
	for i := len(c) - 2; i >= 0; i-- {
		sum = sum.FMA(v, c[i])
	}
	return sum
}
