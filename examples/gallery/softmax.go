package gallery

import "github.com/crown/crown/ir"

// Softmax normalizes each of some rows of n floats.
func Softmax(b *ir.Builder) {
	rows, n := b.Size("rows"), b.Size("n")
	x, y := b.Input("x").Tensor(ir.F32, rows, n), b.Output("y").Tensor(ir.F32, rows, n)
	b.For("row", rows, func(row ir.Value) {
		peak := b.Reduce(ir.OpMax, "i", n, func(i ir.Value) ir.Value { return x.At(row, i) })
		total := b.Sum("j", n, func(j ir.Value) ir.Value {
			e := x.At(row, j).Sub(peak).Exp()
			y.Set(e, row, j)
			return e
		})
		scale := b.Float(1).Div(total)
		b.For("k", n, func(k ir.Value) { y.Set(y.At(row, k).Mul(scale), row, k) })
	})
}
