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

var (
	// RMSNorm is out[row] = x[row] / sqrt(mean(x[row]²) + eps) * gain.
	RMSNorm = register("RMSNorm", "Norm", func(b *ir.Builder) { normalize(b, false) })

	// LayerNorm is [RMSNorm] of each row less its mean.
	LayerNorm = register("LayerNorm", "Norm", func(b *ir.Builder) { normalize(b, true) })
)

func normalize(b *ir.Builder, centre bool) {
	rows, chunks := b.Size("rows"), b.Size("chunks")
	width := chunks.Mul(Chunk)
	x, gain := b.Input("x").Tensor(ir.F32, apart(b, rows, "x_stride"), width), b.Input("gain").Tensor(ir.F32, width)
	out, eps := b.Output("out").Tensor(ir.F32, apart(b, rows, "out_stride"), width), b.Scalar("eps")
	b.For("row", rows, func(row ir.Value) {
		at := func(i ir.Value) ir.Value { return x.At(row, i) }
		if centre {
			mean := rowSum(b, chunks, at).Div(width.Float())
			at = func(i ir.Value) ir.Value { return x.At(row, i).Sub(mean) }
		}
		squares := reduceRow(b, ir.OpAdd, chunks, b.Float(0), func(i, acc ir.Value) ir.Value { return at(i).FMA(at(i), acc) })
		scale := taint(b, b.Float(1).Div(squares.Div(width.Float()).Add(eps).Sqrt()), squares)
		b.For("column", width, func(i ir.Value) { out.Set(at(i).Mul(scale).Mul(gain.At(i)), row, i) })
	})
}

// Gather is out[row] = x[ids[row]].
var Gather = register("Gather", "", func(b *ir.Builder) {
	rows, width, sources := b.Size("rows"), b.Size("chunks").Mul(Chunk), b.Size("x_rows")
	x, ids := b.Input("x").Tensor(ir.F32, sources, width), b.Input("ids").Tensor(ir.I32, rows).Below(sources)
	out := b.Output("out").Tensor(ir.F32, rows, width)
	eachElement(b, rows, width, func(row, i ir.Value) { out.Set(x.At(ids.At(row), i), row, i) })
})

// Slice is out[row] = x[row][first:], for as many chunks as out's rows have.
var Slice = register("Slice", "", func(b *ir.Builder) {
	rows, width, first := b.Size("rows"), b.Size("chunks").Mul(Chunk), b.Size("first")
	x, out := b.Input("x").Tensor(ir.F32, apart(b, rows, "x_stride"), first.Add(width)), b.Output("out").Tensor(ir.F32, rows, width)
	eachElement(b, rows, width, func(row, i ir.Value) { out.Set(x.At(row, first.Add(i)), row, i) })
})

// Argmax writes the lowest index of each row's greatest value, or [NotFinite]. It reads whole chunks, but looks only at
// the first width values.
var Argmax = register("Argmax", "", func(b *ir.Builder) {
	rows, width := b.Size("rows"), b.Size("width")
	x, out := b.Input("x").Tensor(ir.F32, apart(b, rows, "stride"), roundUp(width, Chunk)), b.Output("out").Tensor(ir.I32, rows)
	chunks, last := width.Add(Chunk-1).Div(Chunk), width.Sub(1)
	b.For("row", rows, func(row ir.Value) {
		at := func(i ir.Value) ir.Value { return i.IfLess(width, x.At(row, i), b.Float(lowest)) }
		best := rowMax(b, chunks, lowest, func(i ir.Value) ir.Value { return ranked(b, at(i)) })
		index := reduceRow(b, ir.OpMin, chunks, last, func(i, first ir.Value) ir.Value { return at(i).IfLess(best, last, i).Min(first) })
		out.Set(best.IfLess(highest, index, b.Int(NotFinite)), row)
	})
})
