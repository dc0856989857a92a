package kernels

import (
	"math"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// In a mixture each token uses a few experts, and has a slot for each. Its row of a tensor holds the slots side by side.
// A token and one of its slots are a pair, numbered token × used + slot. The int32 choices and their weights have their
// rows pitch apart.

// Route chooses each row's experts by their logits, the greatest first and of equals the lowest. Their weights are the
// softmax of those logits, or NaNs if any is not finite. It reads whole chunks, but looks only at the first logits.
func Route(b *ir.Builder) {
	x, choices, weights := b.Input("x").Array(ir.F32), b.Output("choices").Array(ir.I32), b.Output("weights").Array(ir.F32)
	rows, experts, stride, used, pitch := b.Size("rows"), b.Size("experts"), b.Size("stride"), b.Size("used"), b.Size("pitch")
	chunks, last, taken := experts.Add(Chunk-1).Div(Chunk), experts.Sub(1), b.Float(-math.MaxFloat32)
	b.For("row", rows, func(row ir.Value) {
		first := row.Mul(pitch)
		b.Fold("rank", used, []ir.Value{b.Float(math.MaxFloat32), b.Int(-1)}, func(slot ir.Value, before []ir.Value) []ir.Value {
			left := func(i ir.Value) ir.Value { // the logit, unless it ranks at or above the last choice
				v, bar := ranked(b, x.At(row.Mul(stride).Add(i))), before[0]
				return i.IfLess(experts, v.IfLess(bar, v, bar.IfLess(v, taken, before[1].IfLess(i, v, taken))), taken)
			}
			best := rowMax(b, chunks, lowest, left)
			choice := reduceRow(b, ir.OpMin, chunks, last, func(i, low ir.Value) ir.Value { return left(i).IfLess(best, last, i).Min(low) })
			choices.Set(first.Add(slot), choice)
			weights.Set(first.Add(slot), best)
			return []ir.Value{best, choice}
		})
		peak := weights.At(first)
		odds := func(slot ir.Value) ir.Value { return weight(b, weights.At(first.Add(slot)), peak) }
		mass := b.Accumulate("rank", used, b.Float(0), func(slot, sum ir.Value) ir.Value { return sum.Add(odds(slot)) })
		mass = peak.IfLess(highest, mass, b.Float(math.NaN()))
		b.For("slot", used, func(slot ir.Value) { weights.Set(first.Add(slot), odds(slot).Div(mass)) })
	})
}

// AddChosen adds to each slot of y its expert's row of biases.
func AddChosen(b *ir.Builder) {
	biases, choices, y := b.Input("biases").Array(ir.F32), b.Input("choices").Array(ir.I32), b.Output("y").Array(ir.F32)
	rows, width, used, pitch := b.Size("rows"), b.Size("chunks").Mul(Chunk), b.Size("used"), b.Size("pitch")
	b.For("row", rows, func(row ir.Value) {
		b.For("slot", used, func(slot ir.Value) {
			b.For("column", width, func(i ir.Value) {
				at := row.Mul(used).Add(slot).Mul(width).Add(i)
				y.Set(at, y.At(at).Add(biases.At(choices.At(row.Mul(pitch).Add(slot)).Mul(width).Add(i))))
			})
		})
	})
}

// Blend adds up each row's slots in the router's order, each times its weight and its expert's scale.
func Blend(b *ir.Builder) {
	x, choices, weights := b.Input("x").Array(ir.F32), b.Input("choices").Array(ir.I32), b.Input("weights").Array(ir.F32)
	scales, out := b.Input("scales").Array(ir.F32), b.Output("out").Array(ir.F32)
	rows, width, used, pitch := b.Size("rows"), b.Size("chunks").Mul(Chunk), b.Size("used"), b.Size("pitch")
	b.For("row", rows, func(row ir.Value) {
		b.For("column", width, func(i ir.Value) {
			out.Set(row.Mul(width).Add(i), b.OrderedDot("rank", used, func(slot ir.Value) (_, _ ir.Value) {
				pair := row.Mul(pitch).Add(slot)
				return x.At(row.Mul(used).Add(slot).Mul(width).Add(i)), weights.At(pair).Mul(scales.At(choices.At(pair)))
			}))
		})
	})
}

// The kernels below are for a device that must group the pairs by expert by itself.

// Bunch is how many pairs of one expert share the reading of its weights. Each expert's pairs are padded to a multiple.
const Bunch = 4

// chosen declares the choices and their sizes.
func chosen(b *ir.Builder) (pairs ir.Value, expertOf func(pair ir.Value) ir.Value) {
	choices := b.Input("choices").Array(ir.I32)
	pairs, used, pitch := b.Size("pairs"), b.Size("used"), b.Size("pitch")
	return pairs, func(pair ir.Value) ir.Value {
		return choices.At(pair.Div(used).Mul(pitch).Add(pair.Rem(used))).Max(0)
	}
}

// countChoices is how many of the pairs below a limit have the expert.
func countChoices(b *ir.Builder, pairs, limit, expert ir.Value, expertOf func(ir.Value) ir.Value) ir.Value {
	return b.Accumulate("other", pairs, b.Int(0), func(other, n ir.Value) ir.Value {
		same := expertOf(other).Xor(expert).IfLess(1, b.Int(1), b.Int(0))
		return n.Add(other.IfLess(limit, same, b.Int(0)))
	})
}

// Tally writes as an int32 how many places each expert's pairs take, padding included.
func Tally(b *ir.Builder) {
	pairs, expertOf := chosen(b)
	tallies := b.Output("tallies").Array(ir.I32)
	b.For("item", b.Size("experts"), func(expert ir.Value) {
		tallies.Set(expert, countChoices(b, pairs, pairs, expert, expertOf).Add(Bunch-1).And(-Bunch))
	})
}

// Group sorts the pairs by expert. It writes as int32s each pair's place, and the pair in each place that is no padding.
func Group(b *ir.Builder) {
	pairs, expertOf := chosen(b)
	tallies, places, order := b.Input("tallies").Array(ir.I32), b.Output("places").Array(ir.I32), b.Output("order").Array(ir.I32)
	experts := b.Size("experts")
	b.For("item", pairs, func(pair ir.Value) {
		expert := expertOf(pair)
		place := b.Accumulate("lower", experts, countChoices(b, pairs, pair, expert, expertOf), func(lower, n ir.Value) ir.Value {
			return n.Add(lower.IfLess(expert, tallies.At(lower), b.Int(0)))
		})
		places.Set(pair, place)
		order.Set(place, pair)
	})
}

// MatMulChosen is [MatMul] of each pair with its expert's matrix. The matrices lie one after another, each in whole
// panels, and share consecutive pairs read one token of x.
//
// If grouped, it goes by the order that [Group] wrote, and out has a row for each place. Whatever the padding holds stands
// for some pair, whose product nobody reads.
func MatMulChosen(b *ir.Builder, f quant.Format, grouped bool) {
	matrix, panel := b.Input("w"), b.Input("x")
	pairs, expertOf := chosen(b)
	size, pairAt := 1, func(place ir.Value) ir.Value { return place }
	if grouped {
		order := b.Input("order").Array(ir.I32)
		size, pairAt = Bunch, func(place ir.Value) ir.Value { return order.At(place).Max(0).Min(pairs.Sub(1).Max(0)) }
	}
	out := b.Output("out").Array(ir.F32)
	rows, bunches, blocks, stride, share := b.Size("rows"), b.Size("bunches"), b.Size("blocks"), b.Size("stride"), b.Size("share")
	panels := rows.Add(quant.PanelRows - 1).Div(quant.PanelRows)
	b.For("row", rows, func(row ir.Value) {
		b.For("bunch", bunches, func(bunch ir.Value) {
			own := expertOf(pairAt(bunch.Mul(size))).Mul(panels).Mul(quant.PanelRows).Add(row)
			b.For("token", size, func(i ir.Value) {
				place := bunch.Mul(size).Add(i)
				out.Set(place.Mul(stride).Add(row), dotRow(b, f, matrix, panel, blocks, own, pairs.Div(share), pairAt(place).Div(share)))
			})
		})
	})
}
