// Package describe says what the kernel computes.
package describe

import "github.com/crown/crown/ir"

// Distances gives the sum of absolute differences between a query and each of count vectors of n floats.
func Distances(b *ir.Builder) {
	count, n := b.Size("count"), b.Size("n")
	vectors, query := b.Input("vectors").Tensor(ir.F32, count, n), b.Input("query").Tensor(ir.F32, n)
	out := b.Output("out").Tensor(ir.F32, count)
	b.For("v", count, func(v ir.Value) {
		out.Set(b.Sum("i", n, func(i ir.Value) ir.Value { return vectors.At(v, i).Sub(query.At(i)).Abs() }), v)
	})
}
