package kernels

import (
	"math"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// In a mixture each token uses a few experts, and has a slot for each. A token and one of its slots are a pair, numbered
// token × used + slot.

// Route chooses each row's experts by their logits, the greatest first and of equals the lowest. Their weights are the
// softmax of those logits, or NaNs if any is not finite. It reads whole chunks, but looks only at the first logits.
var Route = register("Route", "", func(b *ir.Builder) {
	rows, experts, used := b.Size("rows"), b.Size("experts"), b.Size("used")
	x, slots := b.Input("x").Tensor(ir.F32, apart(b, rows, "stride"), roundUp(experts, Chunk)), []any{apart(b, rows, "pitch"), used}
	choices, weights := b.Output("choices").Tensor(ir.I32, slots...), b.Output("weights").Tensor(ir.F32, slots...)
	chunks, last, taken := experts.Add(Chunk-1).Div(Chunk), experts.Sub(1), b.Float(-math.MaxFloat32)
	b.For("row", rows, func(row ir.Value) {
		b.Fold("rank", used, []ir.Value{b.Float(math.MaxFloat32), b.Int(-1)}, func(slot ir.Value, before []ir.Value) []ir.Value {
			left := func(i ir.Value) ir.Value { // the logit, unless it ranks at or above the last choice
				v, bar := ranked(b, x.At(row, i)), before[0]
				return i.IfLess(experts, v.IfLess(bar, v, bar.IfLess(v, taken, before[1].IfLess(i, v, taken))), taken)
			}
			best := rowMax(b, chunks, lowest, left)
			choice := reduceRow(b, ir.OpMin, chunks, last, func(i, low ir.Value) ir.Value { return left(i).IfLess(best, last, i).Min(low) })
			choices.Set(choice, row, slot)
			weights.Set(best, row, slot)
			return []ir.Value{best, choice}
		})
		peak := weights.At(row, 0)
		odds := func(slot ir.Value) ir.Value { return weight(b, weights.At(row, slot), peak) }
		mass := b.Accumulate("rank", used, b.Float(0), func(slot, sum ir.Value) ir.Value { return sum.Add(odds(slot)) })
		mass = peak.IfLess(highest, mass, b.Float(math.NaN()))
		b.For("slot", used, func(slot ir.Value) { weights.Set(odds(slot).Div(mass), row, slot) })
	})
})

// routing is what [Route] chose, with its sizes.
type routing struct {
	choices               ir.Tensor
	slots                 []any // the shape of the choices
	tokens, used, experts ir.Value
}

func routed(b *ir.Builder) routing {
	r := routing{tokens: b.Size("tokens"), used: b.Size("used"), experts: b.Size("experts")}
	r.slots = []any{apart(b, r.tokens, "pitch"), r.used}
	r.choices = b.Input("choices").Tensor(ir.I32, r.slots...).Below(r.experts)
	return r
}

// AddExpertBias adds to each slot of y its expert's row of biases.
var AddExpertBias = register("AddExpertBias", "", func(b *ir.Builder) {
	r, width := routed(b), b.Size("chunks").Mul(Chunk)
	biases, y := b.Input("biases").Tensor(ir.F32, r.experts, width), b.Output("y").Tensor(ir.F32, r.tokens, r.used, width)
	b.For("row", r.tokens, func(row ir.Value) {
		b.For("slot", r.used, func(slot ir.Value) {
			b.For("column", width, func(i ir.Value) {
				y.Set(y.At(row, slot, i).Add(biases.At(r.choices.At(row, slot), i)), row, slot, i)
			})
		})
	})
})

// CombineExperts adds up each row's slots in the router's order, each times its weight and its expert's scale.
var CombineExperts = register("CombineExperts", "", func(b *ir.Builder) {
	r, width := routed(b), b.Size("chunks").Mul(Chunk)
	x, weights := b.Input("x").Tensor(ir.F32, r.tokens, r.used, width), b.Input("weights").Tensor(ir.F32, r.slots...)
	scales, out := b.Input("scales").Tensor(ir.F32, r.experts), b.Output("out").Tensor(ir.F32, r.tokens, width)
	eachElement(b, r.tokens, width, func(row, i ir.Value) {
		out.Set(b.OrderedDot("rank", r.used, func(slot ir.Value) (_, _ ir.Value) {
			return x.At(row, slot, i), weights.At(row, slot).Mul(scales.At(r.choices.At(row, slot)))
		}), row, i)
	})
})

// The kernels below are for a device that must group the pairs by expert by itself.

// ExpertTile is how many pairs of one expert share the reading of its weights. Each expert's pairs are padded to a multiple.
const ExpertTile = 4

func (r routing) pairs() ir.Value { return r.tokens.Mul(r.used) }

func (r routing) expertOf(pair ir.Value) ir.Value {
	return r.choices.At(pair.Div(r.used), pair.Rem(r.used)).Max(0)
}

// count is how many of the pairs below a limit have the expert.
func (r routing) count(b *ir.Builder, limit, expert ir.Value) ir.Value {
	return b.Accumulate("other", r.pairs(), b.Int(0), func(other, n ir.Value) ir.Value {
		same := r.expertOf(other).Xor(expert).IfLess(1, b.Int(1), b.Int(0))
		return n.Add(other.IfLess(limit, same, b.Int(0)))
	})
}

// Tally writes how many places each expert's pairs take, padding included.
var Tally = register("Tally", "", func(b *ir.Builder) {
	r := routed(b)
	tallies := b.Output("tallies").Tensor(ir.I32, r.experts)
	b.For("item", r.experts, func(expert ir.Value) {
		tallies.Set(r.count(b, r.pairs(), expert).Add(ExpertTile-1).And(-ExpertTile), expert)
	})
})

// Group sorts the pairs by expert. It writes each pair's place, and the pair in each place that is no padding.
var Group = register("Group", "", func(b *ir.Builder) {
	r := routed(b)
	tallies, places := b.Input("tallies").Tensor(ir.I32, r.experts), b.Output("places").Tensor(ir.I32, r.pairs())
	order := b.Output("order").Tensor(ir.I32, b.Size("tiles").Mul(ExpertTile))
	b.For("item", r.pairs(), func(pair ir.Value) {
		expert := r.expertOf(pair)
		place := b.Accumulate("lower", r.experts, r.count(b, pair, expert), func(lower, n ir.Value) ir.Value {
			return n.Add(lower.IfLess(expert, tallies.At(lower), b.Int(0)))
		})
		places.Set(place, pair)
		order.Set(pair, place)
	})
})

// MatMulExperts is [MatMul] of each pair with its expert's matrix. The matrices lie one after another, each in whole
// panels, and share consecutive pairs read one token of x.
func MatMulExperts(f quant.Format) *Kernel {
	return forWeights("MatMulExperts", "", f, func(b *ir.Builder) {
		r := routed(b)
		matMulPairs(b, f, r, r.pairs(), 1, func(place ir.Value) ir.Value { return place })
	})
}

// MatMulGrouped is [MatMulExperts] in the order that [Group] wrote, and out has a row for each place. Whatever the padding
// holds stands for some pair, whose product nobody reads.
func MatMulGrouped(f quant.Format) *Kernel {
	return forWeights("MatMulGrouped", "", f, func(b *ir.Builder) {
		r, tiles := routed(b), b.Size("tiles")
		order := b.Input("order").Tensor(ir.I32, tiles.Mul(ExpertTile))
		matMulPairs(b, f, r, tiles, ExpertTile, func(place ir.Value) ir.Value { return order.At(place).Max(0).Min(r.pairs().Sub(1).Max(0)) })
	})
}

// matMulPairs multiplies tiles of so many pairs.
func matMulPairs(b *ir.Builder, f quant.Format, r routing, tiles ir.Value, size int, pairAt func(place ir.Value) ir.Value) {
	rows, blocks, share := b.Size("rows"), b.Size("blocks"), b.Size("share")
	padded, inputs := roundUp(rows, quant.PanelRows), r.pairs().Div(share)
	matrices, panel := repacked(b.Input("w"), f, r.experts.Mul(padded), blocks), activations(b.Input("x"), f, inputs, blocks)
	out := b.Output("out").Tensor(ir.F32, apart(b, tiles.Mul(size), "stride"), rows)
	panels := rows.Add(quant.PanelRows - 1).Div(quant.PanelRows)
	b.For("row", rows, func(row ir.Value) {
		b.For("tile", tiles, func(tile ir.Value) {
			own := r.expertOf(pairAt(tile.Mul(size))).Mul(panels).Mul(quant.PanelRows).Add(row)
			b.For("token", size, func(i ir.Value) {
				place := tile.Mul(size).Add(i)
				out.Set(dotRow(b, f, matrices, panel, blocks, own, inputs, pairAt(place).Div(share)), place, row)
			})
		})
	})
}
