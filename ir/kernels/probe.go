package kernels

import (
	"fmt"
	"math/bits"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// The probes measure a box's limits, which a benchmark's results are a share of.

// ProbeLine is how many 32-bit words a stream of [Read] advances by.
const ProbeLine = 32

// Read does as little as it can with every word of several streams.
var Read = declare(Kernel{Name: "Read", Describe: func(b *ir.Builder) {
	streams, lines := b.Size("streams"), b.Size("lines")
	x, out := b.Input("x").Tensor(ir.I32, streams, lines, ProbeLine), b.Output("out").Tensor(ir.I32, streams, ProbeLine)
	b.For("stream", streams, func(stream ir.Value) {
		b.For("word", ProbeLine, func(word ir.Value) {
			sum := b.Accumulate("line", lines, b.Int(0), func(line, acc ir.Value) ir.Value { return acc.Xor(x.At(stream, line, word)) })
			out.Set(sum, stream, word)
		})
	})
}})

// The shape of a strip of [Sweep], in 32-bit words.
const (
	SweepLines = 64
	SweepWords = 512
)

// Sweep is [Read] for a device with thousands of threads, whose neighbours read neighbouring words of a long line.
var Sweep = declare(Kernel{Name: "Sweep", Describe: func(b *ir.Builder) {
	strips := b.Size("strips")
	x, out := b.Input("x").Tensor(ir.I32, strips, SweepLines, SweepWords), b.Output("out").Tensor(ir.I32, strips, SweepWords)
	b.For("strip", strips, func(strip ir.Value) {
		b.For("word", SweepWords, func(word ir.Value) {
			out.Set(b.Accumulate("line", SweepLines, b.Int(0), func(line, acc ir.Value) ir.Value { return acc.Xor(x.At(strip, line, word)) }), strip, word)
		})
	})
}})

// codeRange is what decides a format's multiply instructions, on a target whose byte products are signed or not. Codes
// of under four bits count as four: a group is too short to add more of their products in 16 bits.
func codeRange(f quant.Format, signed bool) ir.Range {
	width := max(bits.Len64(uint64(f.Levels().Max)), 4)
	if signed && width == 8 {
		return ir.Range{Min: -128, Max: 127}
	}
	return ir.Range{Max: 1<<width - 1}
}

// PeakDepth is how many products a round of [Peak] adds to each output.
const PeakDepth = 128

// Peak multiplies as a format's matmul does, with nothing to unpack, scale or wait for. Each row's weights are one word,
// which stays in a register. The activations alternate between two short runs, which is all that keeps the work in the loop.
func Peak(f quant.Format, signed bool) *Kernel {
	if f.Float != 0 {
		return declare(Kernel{Name: "Peak", Format: "float", Weights: f, Describe: peakOfFloats})
	}
	codes := codeRange(f, signed)
	name := fmt.Sprintf("%c%d", "us"[min(-codes.Min, 1)], codes.Max)
	return declare(Kernel{Name: "Peak", Format: name, Weights: f, Describe: func(b *ir.Builder) { peakOfCodes(b, codes) }})
}

func peakOfFloats(b *ir.Builder) {
	rows, tokens := b.Size("rows"), b.Size("tokens")
	w, x := b.Input("w").Tensor(ir.F32, rows), b.Input("x").Tensor(ir.F32, tokens, 2, PeakDepth)
	eachRound(b, rows, tokens, func(row, token, run, sum ir.Value) ir.Value {
		return b.Accumulate("column", PeakDepth, sum.Cast(), func(i, sum ir.Value) ir.Value { return w.At(row).FMA(x.At(token, run, i), sum) }).Cast()
	})
}

func peakOfCodes(b *ir.Builder, codes ir.Range) {
	rows, tokens, code := b.Size("rows"), b.Size("tokens"), ir.U8
	if codes.Min < 0 {
		code = ir.I8
	}
	w := b.Input("w").Tensor(code, rows, 4).Within(codes)
	x := b.Input("x").Tensor(ir.I8, tokens, 2, PeakDepth).Within(ir.Range{Min: -quant.MaxCode, Max: quant.MaxCode})
	eachRound(b, rows, tokens, func(row, token, run, sum ir.Value) ir.Value {
		tree := ir.Loop{Axis: "weight", Kind: ir.Reduce, Combine: ir.OpAdd} // so long a Sum would stay a loop
		return sum.Add(b.Loop(tree, b.Int(PeakDepth), nil, func(i ir.Value, _ []ir.Value) []ir.Value {
			return []ir.Value{w.At(row, i.Rem(4)).Mul(x.At(token, run, i))}
		})[0])
	})
}

func eachRound(b *ir.Builder, rows, tokens ir.Value, add func(row, token, run, sum ir.Value) ir.Value) {
	out, rounds := b.Output("out").Tensor(ir.I32, tokens, rows), b.Size("rounds")
	b.For("row", rows, func(row ir.Value) {
		b.For("token", tokens, func(token ir.Value) {
			sum := b.Accumulate("round", rounds, b.Int(0), func(round, sum ir.Value) ir.Value { return add(row, token, round.And(1), sum) })
			out.Set(sum, token, row)
		})
	})
}
