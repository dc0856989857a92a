// Package kernels holds the one description of every kernel. None names a target.
//
// A caller passes buffers and parameters in the order that a description declares them. Arrays are of float32, and
// strides count elements, unless the description says otherwise. A row's width is given in chunks of [Chunk].
package kernels

import (
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// Chunk is the number of virtual lanes that a row is reduced over, whatever the target's registers hold.
const Chunk = 32

// MatMul is out[token, row] = w[row] · x[token], for a repacked matrix and a panel that [Quantize] wrote.
func MatMul(b *ir.Builder, f quant.Format) {
	matrix, panel, out := b.Input("w"), b.Input("x"), b.Output("out").Array(ir.F32)
	rows, tokens, blocks, stride := b.Size("rows"), b.Size("tokens"), b.Size("blocks"), b.Size("stride")
	b.For("row", rows, func(row ir.Value) {
		b.For("token", tokens, func(token ir.Value) {
			sum := dotRow(b, f, matrix, panel, blocks, row, tokens, token)
			out.Set(token.Mul(stride).Add(row), sum)
		})
	})
}

func dotRow(b *ir.Builder, f quant.Format, matrix, panel ir.Memory, blocks, row, tokens, token ir.Value) ir.Value {
	return b.Accumulate("block", blocks, b.Float(0), func(k, sum ir.Value) ir.Value {
		w, x := f.Block(b, matrix, blocks, row, k), f.Activation().Record(panel, tokens, token, k)
		if f.Float != 0 {
			return addFloatBlock(b, f, w, x, sum)
		}
		return addQuantizedBlock(b, f, w, x, sum)
	})
}

func addFloatBlock(b *ir.Builder, f quant.Format, w quant.Block, x quant.Record, sum ir.Value) ir.Value {
	return b.Accumulate("column", f.Weights, sum, func(i, sum ir.Value) ir.Value {
		return w.Weight(b.Int(0), i).FMA(x.Value(b.Int(0), i).Load(), sum)
	})
}

func addQuantizedBlock(b *ir.Builder, f quant.Format, w quant.Block, x quant.Record, sum ir.Value) ir.Value {
	dot := func(g ir.Value) ir.Value {
		if f.Zero != 0 {
			offset := b.Sum("weight", f.GroupSize(), func(i ir.Value) ir.Value { return x.Value(g, i).Load().Mul(-f.Zero) })
			b.Assume(offset, x.Offset(g).Load())
		}
		return b.Sum("weight", f.GroupSize(), func(i ir.Value) ir.Value {
			return w.Int(g, i).Mul(x.Value(g, i).Load())
		}).Float()
	}
	// weighted adds up the groups' terms times their factors. A lone factor of 1 is left out.
	weighted := func(axis string, present bool, term, factor func(g ir.Value) ir.Value) ir.Value {
		if f.Groups() == 1 && !present {
			return term(b.Int(0))
		}
		return b.OrderedDot(axis, f.Groups(), func(g ir.Value) (_, _ ir.Value) { return term(g), factor(g) })
	}

	sum = weighted("group", f.Scale != nil, dot, w.Scale).Mul(x.D().Load()).FMA(w.D(), sum)
	if f.HasMin() {
		sum = weighted("min", f.Min != nil, func(g ir.Value) ir.Value { return x.Sum(g).Load() }, w.Min).FMA(w.DMin(), sum)
	}
	return sum
}

// Quantize turns rows of x into activations in the given form, in a panel that has room for panel_tokens.
func Quantize(b *ir.Builder, form quant.Activation) {
	if form.Block < Chunk || form.Block%Chunk != 0 || form.Group < 1 || form.Block%form.Group != 0 {
		b.Failf("activations %s: want a block of whole groups and of whole chunks of %d", form.Name(), Chunk)
	}
	x, panel := b.Input("x").Array(ir.F32), b.Output("panel")
	tokens, blocks, stride, room := b.Size("tokens"), b.Size("blocks"), b.Size("stride"), b.Size("panel_tokens")
	b.For("token", tokens, func(token ir.Value) {
		b.For("block", blocks, func(k ir.Value) {
			at := func(i ir.Value) ir.Value { return x.At(token.Mul(stride).Add(k.Mul(form.Block)).Add(i)) }
			record := form.Record(panel, room, token, k)
			if form.Float {
				b.For("value", form.Block, func(i ir.Value) { record.Value(b.Int(0), i).Store(at(i)) })
			} else {
				quantizeBlock(b, form, at, record)
			}
		})
	})
}

func quantizeBlock(b *ir.Builder, form quant.Activation, at func(i ir.Value) ir.Value, record quant.Record) {
	// The floor keeps the reciprocal finite for a block of zeros, and products with d clear of subnormals.
	const floor = 1e-20
	// A value that is not finite has the largest magnitude, so it lives on in the scale.
	largest := reduceRow(b, ir.OpMax, form.Block/Chunk, b.Float(floor).Cast(), func(i, acc ir.Value) ir.Value {
		return magnitude(at(i)).Max(acc)
	}).Cast()
	d, inverse := largest.Mul(1./quant.MaxCode), b.Float(quant.MaxCode).Div(largest)
	record.D().Store(d)
	b.For("group", form.Block/form.Group, func(g ir.Value) {
		sum := b.Sum("value", form.Group, func(i ir.Value) ir.Value {
			code := at(g.Mul(form.Group).Add(i)).Mul(inverse).Round()
			record.Value(g, i).Store(code)
			return code
		})
		if form.Zero != 0 {
			record.Offset(g).Store(sum.Mul(-form.Zero))
		}
		if form.Sums {
			record.Sum(g).Store(sum.Float().Mul(d))
		}
	})
}

// Repack turns rows in a file's layout into panels; see [quant.PanelRows].
func Repack(b *ir.Builder, f quant.Format) {
	file, matrix := b.Input("file"), b.Output("w")
	rows, blocks := b.Size("rows"), b.Size("blocks")
	f = f.ForPacking(b)
	b.For("row", rows, func(row ir.Value) {
		b.For("block", blocks, func(k ir.Value) {
			f.Block(b, matrix, blocks, row, k).Pack(file, row.Mul(blocks).Add(k).Mul(f.Bytes))
		})
	})
}

// Unpack copies rows of a repacked matrix into panels of [quant.Format.Unpacked]. A [MatMul] of those gives the
// same bits.
func Unpack(b *ir.Builder, f quant.Format) {
	packed, matrix := b.Input("packed"), b.Output("w")
	rows, blocks := b.Size("rows"), b.Size("blocks")
	b.For("row", rows, func(row ir.Value) {
		b.For("block", blocks, func(k ir.Value) {
			f.Unpacked().Block(b, matrix, blocks, row, k).Unpack(f.Block(b, packed, blocks, row, k))
		})
	})
}

// Embed is out[token] = w[ids[token]], for a repacked matrix and int32 ids.
func Embed(b *ir.Builder, f quant.Format) {
	matrix, ids, out := b.Input("w"), b.Input("ids").Array(ir.I32), b.Output("out").Array(ir.F32)
	tokens, blocks, stride := b.Size("tokens"), b.Size("blocks"), b.Size("stride")
	b.For("token", tokens, func(token ir.Value) {
		b.For("block", blocks, func(k ir.Value) {
			w := f.Block(b, matrix, blocks, ids.At(token), k)
			b.For("group", f.Groups(), func(g ir.Value) {
				b.For("weight", f.GroupSize(), func(i ir.Value) {
					out.Set(token.Mul(stride).Add(k.Mul(f.Weights)).Add(g.Mul(f.GroupSize())).Add(i), w.Weight(g, i))
				})
			})
		})
	})
}
