// Package probe describes the kernels that measure a box's limits, which a benchmark's results are a share of.
package probe

import (
	"fmt"
	"math/bits"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// Line is how many 32-bit words a stream of [Read] advances by.
const Line = 32

// Read does as little as it can with every word of several streams, which lie one after another in x.
func Read(b *ir.Builder) {
	x, out := b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32)
	streams, lines := b.Size("streams"), b.Size("lines")
	b.For("stream", streams, func(stream ir.Value) {
		b.For("word", Line, func(word ir.Value) {
			out.Set(stream.Mul(Line).Add(word), b.Accumulate("line", lines, b.Int(0), func(line, acc ir.Value) ir.Value {
				return acc.Xor(x.At(stream.Mul(lines).Add(line).Mul(Line).Add(word)))
			}))
		})
	})
}

// Mix is what decides a format's multiply instructions: the range of its codes, or the zero Mix for floats.
type Mix ir.Range

// MixOf returns a format's mix on a target whose byte products are signed, or not. Codes of under four bits
// count as four: a group is too short to add more of their products in 16 bits.
func MixOf(f quant.Format, signed bool) Mix {
	width := max(bits.Len64(uint64(f.Levels().Max)), 4)
	switch {
	case f.Float != 0:
		return Mix{}
	case signed && width == 8:
		return Mix{-128, 127}
	}
	return Mix{0, 1<<width - 1}
}

func (m Mix) String() string {
	if m == (Mix{}) {
		return "float"
	}
	return fmt.Sprintf("%c%d", "us"[min(-m.Min, 1)], m.Max)
}

// Depth is how many products a round of [Peak] adds to each output.
const Depth = 128

// Peak multiplies as a matmul does, with nothing to unpack, scale or wait for. Each row's weights are one word, which
// stays in a register. The activations alternate between two short runs, which is all that keeps the work in the loop.
func Peak(b *ir.Builder, m Mix) {
	w, x, out := b.Input("w"), b.Input("x"), b.Output("out").Array(ir.I32)
	rows, tokens, rounds := b.Size("rows"), b.Size("tokens"), b.Size("rounds")
	code := map[bool]ir.Elem{true: ir.I8, false: ir.U8}[m.Min < 0]
	b.For("row", rows, func(row ir.Value) {
		b.For("token", tokens, func(token ir.Value) {
			out.Set(token.Mul(rows).Add(row), b.Accumulate("round", rounds, b.Int(0), func(round, sum ir.Value) ir.Value {
				at := func(i ir.Value) ir.Value { return token.Mul(2).Add(round.And(1)).Mul(Depth).Add(i) }
				if m == (Mix{}) {
					return b.Accumulate("column", Depth, sum.Cast(), func(i, sum ir.Value) ir.Value {
						return w.Array(ir.F32).At(row).FMA(x.Array(ir.F32).At(at(i)), sum)
					}).Cast()
				}
				return sum.Add(b.Sum("weight", Depth, func(i ir.Value) ir.Value {
					weight := w.LoadIn(code, row.Mul(4).Add(i.Rem(4)), ir.Range(m))
					return weight.Mul(x.LoadIn(ir.I8, at(i), ir.Range{Min: -quant.MaxCode, Max: quant.MaxCode}))
				}))
			}))
		})
	})
}
