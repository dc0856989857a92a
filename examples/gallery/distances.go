package gallery

import "github.com/crown/crown/ir"

// Dots gives the dot product of each of count vectors of n int8 with a query.
func Dots(b *ir.Builder) {
	distances(b, ir.I8, ir.I32, func(x, q ir.Value) ir.Value { return x.Mul(q) })
}

// L2 gives the squared distance of each of count vectors of n floats from a query.
func L2(b *ir.Builder) {
	distances(b, ir.F32, ir.F32, func(x, q ir.Value) ir.Value { return x.Sub(q).Mul(x.Sub(q)) })
}

// Hamming gives the number of bits in which each of count vectors of n words differs from a query.
func Hamming(b *ir.Builder) {
	distances(b, ir.I64, ir.I64, func(x, q ir.Value) ir.Value { return x.Xor(q).PopCount() })
}

func distances(b *ir.Builder, element, result ir.Elem, term func(x, q ir.Value) ir.Value) {
	count, n := b.Size("count"), b.Size("n")
	vectors, query := b.Input("vectors").Tensor(element, count, n), b.Input("query").Tensor(element, n)
	out := b.Output("out").Tensor(result, count)
	b.For("vector", count, func(v ir.Value) {
		out.Set(b.Sum("i", n, func(i ir.Value) ir.Value { return term(vectors.At(v, i), query.At(i)) }), v)
	})
}
