package kernels

import "github.com/crown/crown/ir"

// reduceRow folds each virtual lane's share of a row in order, then combines the lanes in the fixed tree.
func reduceRow(b *ir.Builder, combine ir.Op, chunks any, start ir.Value, step func(i, acc ir.Value) ir.Value) ir.Value {
	return b.Reduce(combine, "lane", Chunk, func(lane ir.Value) ir.Value {
		return b.Accumulate("chunk", chunks, start, func(chunk, acc ir.Value) ir.Value {
			return step(chunk.Mul(Chunk).Add(lane), acc)
		})
	})
}

func rowMax(b *ir.Builder, chunks any, floor float64, at func(i ir.Value) ir.Value) ir.Value {
	return reduceRow(b, ir.OpMax, chunks, b.Float(floor), func(i, acc ir.Value) ir.Value { return at(i).Max(acc) })
}

func rowSum(b *ir.Builder, chunks ir.Value, at func(i ir.Value) ir.Value) ir.Value {
	return reduceRow(b, ir.OpAdd, chunks, b.Float(0), func(i, acc ir.Value) ir.Value { return acc.Add(at(i)) })
}

// RMSNorm is out[row] = x[row] / sqrt(mean(x[row]²) + eps) * gain.
func RMSNorm(b *ir.Builder) { normalize(b, false) }

// LayerNorm is [RMSNorm] of each row less its mean.
func LayerNorm(b *ir.Builder) { normalize(b, true) }

func normalize(b *ir.Builder, centre bool) {
	x, gain, out := b.Input("x").Array(ir.F32), b.Input("gain").Array(ir.F32), b.Output("out").Array(ir.F32)
	rows, chunks, xStride, outStride := b.Size("rows"), b.Size("chunks"), b.Size("x_stride"), b.Size("out_stride")
	eps, width := b.Scalar("eps"), chunks.Mul(Chunk)
	b.For("row", rows, func(row ir.Value) {
		at := func(i ir.Value) ir.Value { return x.At(row.Mul(xStride).Add(i)) }
		if raw := at; centre {
			mean := rowSum(b, chunks, raw).Div(width.Float())
			at = func(i ir.Value) ir.Value { return raw(i).Sub(mean) }
		}
		squares := reduceRow(b, ir.OpAdd, chunks, b.Float(0), func(i, acc ir.Value) ir.Value { return at(i).FMA(at(i), acc) })
		scale := taint(b, b.Float(1).Div(squares.Div(width.Float()).Add(eps).Sqrt()), squares)
		b.For("column", width, func(i ir.Value) {
			out.Set(row.Mul(outStride).Add(i), at(i).Mul(scale).Mul(gain.At(i)))
		})
	})
}

// Gather is out[row] = x[ids[row]], for int32 ids and rows with no gap between them.
func Gather(b *ir.Builder) {
	x, ids, out := b.Input("x").Array(ir.F32), b.Input("ids").Array(ir.I32), b.Output("out").Array(ir.F32)
	rows, width := b.Size("rows"), b.Size("chunks").Mul(Chunk)
	b.For("row", rows, func(row ir.Value) {
		b.For("column", width, func(i ir.Value) { out.Set(row.Mul(width).Add(i), x.At(ids.At(row).Mul(width).Add(i))) })
	})
}

// Slice is out[row] = x[row][first:], for as many chunks as out's rows have. Those have no gap between them.
func Slice(b *ir.Builder) {
	x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32)
	rows, width, stride, first := b.Size("rows"), b.Size("chunks").Mul(Chunk), b.Size("x_stride"), b.Size("first")
	b.For("row", rows, func(row ir.Value) {
		b.For("column", width, func(i ir.Value) { out.Set(row.Mul(width).Add(i), x.At(row.Mul(stride).Add(first).Add(i))) })
	})
}

// Argmax writes as an int32 the lowest index of each row's greatest value, or [NotFinite]. It reads whole chunks, but
// looks only at the first width values.
func Argmax(b *ir.Builder) {
	x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.I32)
	rows, width, stride := b.Size("rows"), b.Size("width"), b.Size("stride")
	chunks, last := width.Add(Chunk-1).Div(Chunk), width.Sub(1)
	b.For("row", rows, func(row ir.Value) {
		at := func(i ir.Value) ir.Value { return i.IfLess(width, x.At(row.Mul(stride).Add(i)), b.Float(lowest)) }
		best := rowMax(b, chunks, lowest, func(i ir.Value) ir.Value { return ranked(b, at(i)) })
		index := reduceRow(b, ir.OpMin, chunks, last, func(i, first ir.Value) ir.Value { return at(i).IfLess(best, last, i).Min(first) })
		out.Set(row, best.IfLess(highest, index, b.Int(NotFinite)))
	})
}
