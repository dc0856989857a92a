package ir

import "math"

// These functions are made of small ops, so every target gives the same bits for them.

// shifter rounds to an integer whatever is added to it, and leaves that integer in the sum's low bits.
const shifter = 0x1.8p23

// infinityBits is the least magnitude that is not finite, as an integer.
const infinityBits = 0xff << 23

// limits returns, at the type's width, the greatest integer and the bits of infinity.
func (t Type) limits() (greatest, infinity int) {
	if t.IsWide() {
		return math.MaxInt64, 0x7ff << 52
	}
	return math.MaxInt32, infinityBits
}

// ln2High is near ln 2, and short enough that its multiples by an exponent are exact.
const ln2High = 0x1.62e4p-1

// Abs is a number's magnitude. That of the least integer wraps round to itself.
func (v Value) Abs() Value {
	if v.is(Int) || v.is(Int64) {
		return v.Max(v.b.operand(0, v.Node.Type).Sub(v))
	}
	bits := v.Cast()
	greatest, _ := bits.Node.Type.limits()
	return bits.And(greatest).Cast()
}

// IfFinite is yes where the float v is neither infinite nor a NaN, and no elsewhere. It tests the bits, since a GPU's
// compiler may assume that floats are finite.
func (v Value) IfFinite(yes, no Value) Value {
	magnitude := v.Abs().Cast()
	_, infinity := magnitude.Node.Type.limits()
	return magnitude.IfLess(infinity, yes, no)
}

// mustBeFloat refuses the argument of a function that has only the precision of a [Float].
func (v Value) mustBeFloat(function string) {
	if v.Node == nil {
		fail("%s: argument 1 is not a value of this kernel", function)
	}
	if !v.is(Float) {
		fail("%s: argument 1 is %v, want float", function, v.Node.Type)
	}
}

// Exp is e^v within 2 ulp, for v held to [-86, 88], where the result is neither subnormal nor infinite. A NaN stays one.
func (v Value) Exp() Value {
	const bias = 127 // of a float's exponent
	v.mustBeFloat("exp")
	x := v.b.Float(88).Min(v.b.Float(-86).Max(v))
	shifted := x.FMA(math.Log2E, shifter)
	n := shifted.Sub(shifter)
	r := n.FMA(ln2High-math.Ln2, n.FMA(-ln2High, x))
	power := r.polynomial(1, 1, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040)
	return power.Mul(shifted.Cast().Add(bias).Shl(23).Cast())
}

// Log is the natural logarithm of v, within 2 ulp. That of a zero is -Inf, and that of a negative number is a NaN.
func (v Value) Log() Value {
	const (
		unit     = 1 << 23    // of the exponent, in a float's bits
		rootHalf = 0x3f3504f3 // the bits of √½
	)
	v.mustBeFloat("log")
	// A subnormal is its bits times 2⁻¹⁴⁹. Converting those normalizes it even on a GPU that flushes subnormals.
	bits := v.Cast()
	normal := bits.IfLess(unit, bits.Float().Cast().Sub(149*unit), bits)

	// v is 2ⁿ(1+f), with 1+f from √½ to √2. For s = f/(2+f), ln(1+f) = 2s + 2s³/3 + ..., and 2s = f - sf.
	exponent := normal.Sub(rootHalf).And(-unit)
	n, f := exponent.Float().Mul(1./unit), normal.Sub(exponent).Cast().Sub(1)
	s := f.Div(f.Add(2))
	s2 := s.Mul(s)
	tail := s2.polynomial(2./3, 2./5, 2./7, 2./9).Mul(s2)
	log := n.FMA(ln2High, n.FMA(math.Ln2-ln2High, s.FMA(tail.Sub(f), f))).Cast()

	log = bits.IfLess(infinityBits, log, bits)
	log = bits.IfLess(0, v.b.Int(infinityBits|unit/2), log)
	return v.Abs().Cast().IfLess(1, v.b.Int(infinityBits|math.MinInt32), log).Cast()
}

// SinCos is the sine and cosine of v, within 2e-7 for |v| up to a million.
func (v Value) SinCos() (sin, cos Value) {
	const (
		high = 0x1.921fb6p0 // π/2 in three floats
		mid  = -0x1.777a5cp-25
		low  = math.Pi/2 - high - mid
	)
	v.mustBeFloat("sincos")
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
