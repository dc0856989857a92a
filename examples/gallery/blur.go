package gallery

import "github.com/crown/crown/ir"

// Blur gives each pixel the mean of the 3×3 around it. Beyond an edge, the edge is repeated.
func Blur(b *ir.Builder) {
	height, width := b.Size("height"), b.Size("width")
	src, dst := b.Input("src").Tensor(ir.U8, height, width), b.Output("dst").Tensor(ir.U8, height, width)
	clamp := func(i, n ir.Value) ir.Value { return i.Max(0).Min(n.Sub(1)) }
	b.For("y", height, func(y ir.Value) {
		b.For("x", width, func(x ir.Value) {
			sum := b.Int(0)
			for dy := -1; dy <= 1; dy++ {
				for dx := -1; dx <= 1; dx++ {
					sum = sum.Add(src.At(clamp(y.Add(dy), height), clamp(x.Add(dx), width)))
				}
			}
			dst.Set(sum.Div(9), y, x)
		})
	})
}
