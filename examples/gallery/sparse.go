package gallery

import "github.com/crown/crown/ir"

// SpMV multiplies a matrix of compressed sparse rows by a vector. Row r has the entries from start[r] up to start[r+1].
func SpMV(b *ir.Builder) {
	rows := b.Size("rows")
	start, column := b.Input("start").Array(ir.I32), b.Input("column").Array(ir.I32)
	value, x, y := b.Input("value").Array(ir.F32), b.Input("x").Array(ir.F32), b.Output("y").Array(ir.F32)
	b.For("row", rows, func(row ir.Value) {
		first := start.At(row)
		y.Set(row, b.Sum("j", start.At(row.Add(1)).Sub(first), func(j ir.Value) ir.Value {
			return value.At(first.Add(j)).Mul(x.At(column.At(first.Add(j))))
		}))
	})
}
