package kernels

import (
	"math"

	"github.com/crown/crown/ir"
)

// Add is y += x. An x_stride of 0 adds one row, such as a bias, to all.
func Add(b *ir.Builder) { update(b, func(y, x ir.Value) ir.Value { return y.Add(x) }) }

// SwiGLU is y = SiLU(y) * x.
func SwiGLU(b *ir.Builder) { update(b, func(y, x ir.Value) ir.Value { return gate(y, y).Mul(x) }) }

// GeGLU is y = GELU(y) * x, in the tanh form.
func GeGLU(b *ir.Builder) { update(b, func(y, x ir.Value) ir.Value { return gelu(y).Mul(x) }) }

// ClampedGLU is gpt-oss's: y = y * logistic(1.702 y) * (x + 1), with y held below 7 and x within ±7.
func ClampedGLU(b *ir.Builder) {
	const limit = 7
	update(b, func(y, x ir.Value) ir.Value {
		held := y.Min(limit)
		return taint(b, gate(held, held.Mul(1.702)).Mul(x.Min(limit).Max(-limit).Add(1)), y, x)
	})
}

// BiasGELU is y = GELU(y + x), in the tanh form.
func BiasGELU(b *ir.Builder) { update(b, func(y, x ir.Value) ir.Value { return gelu(y.Add(x)) }) }

// BiasErfGELU is [BiasGELU] in the exact form, which weighs a value by the normal distribution.
func BiasErfGELU(b *ir.Builder) {
	update(b, func(y, x ir.Value) ir.Value { return erfGELU(b, y.Add(x)) })
}

// Gate is y *= logistic(x).
func Gate(b *ir.Builder) { update(b, gating(b)) }

// GateRows is [Gate] for an x that has one value in each row.
func GateRows(b *ir.Builder) { updateBy(b, 0, gating(b)) }

// Decay is y = e^(x * softplus(y)), or 0 where that is too small to matter.
func Decay(b *ir.Builder) {
	update(b, func(y, x ir.Value) ir.Value {
		softplus := y.Max(0).Add(log1p(y.Abs().Min(40).Mul(-1).Exp()))
		return taint(b, weight(b, x.Mul(softplus), b.Float(0)), y)
	})
}

// Scale is y *= scalar.
func Scale(b *ir.Builder) { apply(b, func(y, s ir.Value) ir.Value { return y.Mul(s) }) }

// SoftCap is y = scalar * tanh(y / scalar).
func SoftCap(b *ir.Builder) {
	apply(b, func(y, s ir.Value) ir.Value { return gating(b)(s.Add(s), y.Mul(b.Float(2).Div(s))).Sub(s) })
}

// gate is v times the logistic function of u, which is kept from growing so small that products turn subnormal.
func gate(v, u ir.Value) ir.Value { return v.Div(u.Mul(-1).Min(40).Exp().Add(1)) }

// gating is [gate] for a u that does not come from v, and so would not show in the result if it were not finite.
func gating(b *ir.Builder) func(v, u ir.Value) ir.Value {
	return func(v, u ir.Value) ir.Value { return taint(b, gate(v, u), u) }
}

// gelu has the tanh form: 0.5 (1 + tanh(u)) is the logistic function of 2u.
func gelu(y ir.Value) ir.Value {
	const k = 2 * math.Sqrt2 / math.SqrtPi
	return gate(y, y.Mul(y).FMA(k*0.044715, k).Mul(y))
}

// erfGELU takes the normal distribution's tail from Abramowitz and Stegun's formula 26.2.17, which is within 7.5e-8.
// Like a gate, the tail is kept from growing so small that products turn subnormal.
func erfGELU(b *ir.Builder, y ir.Value) ir.Value {
	size := y.Abs()
	t, series := b.Float(1).Div(size.FMA(0.2316419, 1)), b.Float(0)
	for _, c := range []float64{1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530} {
		series = series.Add(c / (math.Sqrt2 * math.SqrtPi)).Mul(t)
	}
	tail := y.Mul(y).Min(80).Mul(-0.5).Exp().Mul(series)
	return y.Max(0).Sub(size.Mul(tail))
}

// log1p is ln(1 + t) for t in [0, 1], as 2 atanh(s) with s at most a third.
func log1p(t ir.Value) ir.Value {
	s := t.Div(t.Add(2))
	square := s.Mul(s).Max(0x1p-40)
	sum := square.FMA(2./15, 2./13)
	for n := 11.; n > 0; n -= 2 {
		sum = sum.FMA(square, 2/n)
	}
	return sum.Mul(s)
}

// log is ln(x) for x of at least 1.
func log(x ir.Value) ir.Value {
	const mantissa, one = 1<<23 - 1, 127 << 23
	bits := x.Cast()
	return bits.Shr(23).Sub(127).Float().FMA(math.Ln2, log1p(bits.And(mantissa).Or(one).Cast().Sub(1)))
}

// update is y = f(y, x), element by element.
func update(b *ir.Builder, f func(y, x ir.Value) ir.Value) { updateBy(b, 1, f) }

// updateBy moves along x by step for each element of y.
func updateBy(b *ir.Builder, step int, f func(y, x ir.Value) ir.Value) {
	x, y := b.Input("x").Array(ir.F32), b.Output("y").Array(ir.F32)
	rows, chunks, xStride, yStride := b.Size("rows"), b.Size("chunks"), b.Size("x_stride"), b.Size("y_stride")
	b.For("row", rows, func(row ir.Value) {
		b.For("column", chunks.Mul(Chunk), func(i ir.Value) {
			at := row.Mul(yStride).Add(i)
			y.Set(at, f(y.At(at), x.At(row.Mul(xStride).Add(i.Mul(step)))))
		})
	})
}

// apply is y = f(y, scalar), element by element.
func apply(b *ir.Builder, f func(y, scalar ir.Value) ir.Value) {
	y := b.Output("y").Array(ir.F32)
	rows, chunks, stride, scalar := b.Size("rows"), b.Size("chunks"), b.Size("y_stride"), b.Scalar("scalar")
	b.For("row", rows, func(row ir.Value) {
		b.For("column", chunks.Mul(Chunk), func(i ir.Value) {
			at := row.Mul(stride).Add(i)
			y.Set(at, f(y.At(at), scalar))
		})
	})
}
