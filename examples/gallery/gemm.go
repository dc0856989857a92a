package gallery

import "github.com/crown/crown/ir"

// Gemm multiplies an m×k matrix by a k×n one. An ordered dot product keeps one running sum, which leaves the lanes to the columns.
func Gemm(b *ir.Builder) {
	m, n, k := b.Size("m"), b.Size("n"), b.Size("k")
	x, y, c := b.Input("a").Tensor(ir.F32, m, k), b.Input("b").Tensor(ir.F32, k, n), b.Output("c").Tensor(ir.F32, m, n)
	b.For("i", m, func(i ir.Value) {
		b.For("j", n, func(j ir.Value) {
			c.Set(b.OrderedDot("l", k, func(l ir.Value) (ir.Value, ir.Value) { return x.At(i, l), y.At(l, j) }), i, j)
		})
	})
}
