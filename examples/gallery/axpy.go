package gallery

import "github.com/crown/crown/ir"

// Axpy adds a multiple of n float64 to n others.
func Axpy(b *ir.Builder) {
	n, alpha := b.Size("n"), b.Scalar64("alpha")
	x, y := b.Input("x").Tensor(ir.F64, n), b.Output("y").Tensor(ir.F64, n)
	b.For("i", n, func(i ir.Value) { y.Set(alpha.FMA(x.At(i), y.At(i)), i) })
}
