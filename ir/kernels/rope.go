package kernels

import "github.com/crown/crown/ir"

// Angles writes, for each token's int32 position, the cosines and then the sines of position × frequency for every
// channel that turns. The first channel of a pair has the negated frequency.
//
// Both are multiplied by gain × (1 + heat × ln(n)) for a position in the n-th period, which is how long contexts sharpen
// their attention.
func Angles(b *ir.Builder) {
	positions, frequencies := b.Input("positions").Array(ir.I32), b.Input("frequencies").Array(ir.F32)
	angles := b.Output("angles").Array(ir.F32)
	tokens, dim := b.Size("tokens"), b.Size("chunks").Mul(Chunk)
	gain, heat, period := b.Scalar("gain"), b.Scalar("heat"), b.Scalar("period")
	b.For("token", tokens, func(token ir.Value) {
		position := positions.At(token).Float()
		n := position.Add(0.5).Div(period).Add(0.5).Round().Float().Max(1)
		size := log(n).FMA(heat, 1).Mul(gain)
		b.For("channel", dim, func(c ir.Value) {
			sin, cos := position.Mul(frequencies.At(c)).SinCos()
			at := token.Mul(dim).Mul(2).Add(c)
			angles.Set(at, cos.Mul(size))
			angles.Set(at.Add(dim), sin.Mul(size))
		})
	})
}

// RopeAdjacent rotates each channel with its neighbour by the [Angles] of its token. x and out are [token, head, channel].
func RopeAdjacent(b *ir.Builder) {
	x, angles, out := b.Input("x").Array(ir.F32), b.Input("angles").Array(ir.F32), b.Output("out").Array(ir.F32)
	tokens, heads, dim := b.Size("tokens"), b.Size("heads"), b.Size("chunks").Mul(Chunk)
	b.For("token", tokens, func(token ir.Value) {
		b.For("head", heads, func(head ir.Value) {
			first := token.Mul(heads).Add(head).Mul(dim)
			b.For("channel", dim, func(c ir.Value) {
				out.Set(first.Add(c), turn(angles, dim, token, c, x.At(first.Add(c)), x.At(first.Add(c.Xor(1)))))
			})
		})
	})
}

// RopeHalves rotates the first chunks of each head in place: each channel of their first half with its like in the
// second. The heads are pitch apart.
func RopeHalves(b *ir.Builder) {
	angles, x := b.Input("angles").Array(ir.F32), b.Output("x").Array(ir.F32)
	tokens, heads, dim, pitch := b.Size("tokens"), b.Size("heads"), b.Size("chunks").Mul(Chunk), b.Size("pitch")
	b.For("token", tokens, func(token ir.Value) {
		b.For("head", heads, func(head ir.Value) {
			first := token.Mul(heads).Add(head).Mul(pitch)
			b.For("channel", dim.Div(2), func(c ir.Value) {
				partner := c.Add(dim.Div(2))
				low, high := x.At(first.Add(c)), x.At(first.Add(partner))
				x.Set(first.Add(c), turn(angles, dim, token, c, low, high))
				x.Set(first.Add(partner), turn(angles, dim, token, partner, high, low))
			})
		})
	})
}

// turn is what becomes of channel c, from its own value and its partner's.
func turn(angles ir.Array, dim, token, c, own, partner ir.Value) ir.Value {
	at := token.Mul(dim).Mul(2).Add(c)
	return own.FMA(angles.At(at), partner.Mul(angles.At(at.Add(dim))))
}
