package kernels

import (
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// forWeights declares a kernel for one weight format.
func forWeights(name, signature string, f quant.Format, describe func(*ir.Builder)) *Kernel {
	return declare(Kernel{Name: name, Format: f.Name, Signature: signature, Weights: f, Describe: describe})
}

// repacked gives a buffer the size of some rows in whole panels; see [quant.PanelRows].
func repacked(m ir.Memory, f quant.Format, rows, blocks ir.Value) ir.Memory {
	return m.Tensor(ir.U8, roundUp(rows, quant.PanelRows), blocks, f.PackedBytes()).Memory
}

// activations gives a buffer the size of a panel of tokens; see [quant.Activation].
func activations(m ir.Memory, f quant.Format, tokens, blocks ir.Value) ir.Memory {
	return m.Tensor(ir.U8, blocks, tokens, f.Activation().Bytes()).Memory
}

// MatMul is out[token, row] = w[row] · x[token], for a repacked matrix and a panel that [Quantize] wrote.
func MatMul(f quant.Format) *Kernel {
	return forWeights("MatMul", "", f, func(b *ir.Builder) { matMul(b, f) })
}

// MatMulUnpacked is [MatMul] for rows that [Unpack] wrote. It gives the same bits.
func MatMulUnpacked(f quant.Format) *Kernel {
	return forWeights("MatMulUnpacked", "MatMul", f, func(b *ir.Builder) { matMul(b, f.Unpacked()) })
}

func matMul(b *ir.Builder, f quant.Format) {
	rows, tokens, blocks := b.Size("rows"), b.Size("tokens"), b.Size("blocks")
	matrix, panel := repacked(b.Input("w"), f, rows, blocks), activations(b.Input("x"), f, tokens, blocks)
	out := b.Output("out").Tensor(ir.F32, apart(b, tokens, "stride"), rows)
	b.For("row", rows, func(row ir.Value) {
		b.For("token", tokens, func(token ir.Value) { out.Set(dotRow(b, f, matrix, panel, blocks, row, tokens, token), token, row) })
	})
}

func dotRow(b *ir.Builder, f quant.Format, matrix, panel ir.Memory, blocks, row, tokens, token ir.Value) ir.Value {
	return dotRecords(b, f, matrix, blocks, row, func(k ir.Value) quant.Record { return f.Activation().Record(panel, tokens, token, k) })
}

func dotRecords(b *ir.Builder, f quant.Format, matrix ir.Memory, blocks, row ir.Value, record func(block ir.Value) quant.Record) ir.Value {
	return b.Accumulate("block", blocks, b.Float(0), func(k, sum ir.Value) ir.Value {
		w, x := f.Block(b, matrix, blocks, row, k), record(k)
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
		total := func(g ir.Value) ir.Value {
			codes := b.Sum("weight", f.GroupSize(), func(i ir.Value) ir.Value { return x.Value(g, i).Load() })
			b.Assume(codes.Float().Mul(x.D().Load()), x.Sum(g).Load())
			return x.Sum(g).Load()
		}
		sum = weighted("min", f.Min != nil, total, w.Min).FMA(w.DMin(), sum)
	}
	return sum
}

// Quantize turns rows of x into the activations that a format multiplies, in a panel that has room for panel_tokens.
// Formats whose activations have the same form share it.
func Quantize(f quant.Format) *Kernel {
	form := f.Activation()
	return declare(Kernel{Name: "Quantize", Format: form.Name(), Weights: f, Describe: func(b *ir.Builder) { quantize(b, form) }})
}

func quantize(b *ir.Builder, form quant.Activation) {
	if form.Block < Chunk || form.Block%Chunk != 0 || form.Group < 1 || form.Block%form.Group != 0 {
		b.Failf("activations %s: want a block of whole groups and of whole chunks of %d", form.Name(), Chunk)
	}
	tokens, blocks := b.Size("tokens"), b.Size("blocks")
	x, room := b.Input("x").Tensor(ir.F32, apart(b, tokens, "stride"), blocks, form.Block), b.Size("panel_tokens")
	panel := b.Output("panel").Tensor(ir.U8, ir.Strided(blocks, room.Mul(form.Bytes())), tokens, form.Bytes()).Memory
	b.For("token", tokens, func(token ir.Value) {
		b.For("block", blocks, func(k ir.Value) {
			at := func(i ir.Value) ir.Value { return x.At(token, k, i) }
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
func Repack(f quant.Format) *Kernel {
	return forWeights("Repack", "", f, func(b *ir.Builder) {
		rows, blocks := b.Size("rows"), b.Size("blocks")
		file, matrix := b.Input("file").Tensor(ir.U8, rows, blocks, f.Bytes).Memory, repacked(b.Output("w"), f, rows, blocks)
		f := f.ForPacking(b)
		eachBlock(b, "row", rows, blocks, func(row, k ir.Value) {
			f.Block(b, matrix, blocks, row, k).Pack(file, row.Mul(blocks).Add(k).Mul(f.Bytes))
		})
	})
}

// Unpack copies rows of a repacked matrix into panels of [quant.Format.Unpacked].
func Unpack(f quant.Format) *Kernel {
	return forWeights("Unpack", "", f, func(b *ir.Builder) {
		rows, blocks := b.Size("rows"), b.Size("blocks")
		packed, matrix := repacked(b.Input("packed"), f, rows, blocks), repacked(b.Output("w"), f.Unpacked(), rows, blocks)
		eachBlock(b, "row", rows, blocks, func(row, k ir.Value) {
			f.Unpacked().Block(b, matrix, blocks, row, k).Unpack(f.Block(b, packed, blocks, row, k))
		})
	})
}

// Embed is out[token] = w[ids[token]], for a repacked matrix.
func Embed(f quant.Format) *Kernel {
	return forWeights("Embed", "", f, func(b *ir.Builder) {
		tokens, rows, blocks := b.Size("tokens"), b.Size("rows"), b.Size("blocks")
		matrix, ids := repacked(b.Input("w"), f, rows, blocks), b.Input("ids").Tensor(ir.I32, tokens).Below(rows)
		out := b.Output("out").Tensor(ir.F32, apart(b, tokens, "stride"), blocks, f.Groups(), f.GroupSize())
		eachBlock(b, "token", tokens, blocks, func(token, k ir.Value) {
			w := f.Block(b, matrix, blocks, ids.At(token), k)
			b.For("group", f.Groups(), func(g ir.Value) {
				b.For("weight", f.GroupSize(), func(i ir.Value) { out.Set(w.Weight(g, i), token, k, g, i) })
			})
		})
	})
}

func eachBlock(b *ir.Builder, axis string, rows, blocks ir.Value, body func(row, block ir.Value)) {
	b.For(axis, rows, func(row ir.Value) {
		b.For("block", blocks, func(k ir.Value) { body(row, k) })
	})
}
