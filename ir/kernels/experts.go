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

// PairRuns is how many runs of equal length the pairs are cut into, so that they can be sorted side by side.
const PairRuns = 128

func (r routing) pairs() ir.Value { return r.tokens.Mul(r.used) }

func (r routing) runLength() ir.Value { return r.pairs().Add(PairRuns - 1).Div(PairRuns) }

func (r routing) expertOf(pair ir.Value) ir.Value {
	return r.choices.At(pair.Div(r.used), pair.Rem(r.used)).Max(0)
}

// count goes through the pairs of a run that are below a limit. It returns how many have a lower expert than the given one,
// and how many have that one.
func (r routing) count(b *ir.Builder, run, limit, expert ir.Value) (lower, same ir.Value) {
	zero, one := b.Int(0), b.Int(1)
	counts := b.Fold("other", r.runLength(), []ir.Value{zero, zero}, func(i ir.Value, n []ir.Value) []ir.Value {
		pair := run.Mul(r.runLength()).Add(i)
		other := pair.IfLess(limit, r.expertOf(pair.Min(r.pairs().Sub(1).Max(0))), expert.Add(1))
		return []ir.Value{n[0].Add(other.IfLess(expert, one, zero)), n[1].Add(other.Xor(expert).IfLess(1, one, zero))}
	})
	return counts[0], counts[1]
}

// firsts has, for each expert and run, the place in the sorted order of that run's first pair with that expert. One more
// expert marks the end.
func firsts(m ir.Memory, experts ir.Value) ir.Tensor {
	return m.Tensor(ir.I32, experts.Add(1), PairRuns)
}

// Tally is the first half of a counting sort by expert. It writes [firsts].
var Tally = register("Tally", "", func(b *ir.Builder) {
	r := routed(b)
	out, counts := firsts(b.Output("firsts"), r.experts), b.Scratch("counts", 4*2*PairRuns).Tensor(ir.I32, 2, PairRuns)
	b.For("expert", r.experts.Add(1), func(expert ir.Value) {
		b.For("run", PairRuns, func(run ir.Value) {
			lower, same := r.count(b, run, r.pairs(), expert)
			counts.Set(lower, 0, run)
			counts.Set(same, 1, run)
		})
		b.For("run", PairRuns, func(run ir.Value) {
			out.Set(b.Accumulate("earlier", PairRuns, b.Int(0), func(other, n ir.Value) ir.Value {
				return n.Add(counts.At(0, other)).Add(other.IfLess(run, counts.At(1, other), b.Int(0)))
			}), expert, run)
		})
	})
})

// Group is the second half. It writes the pairs in the order of their experts, and keeps the order of each expert's own.
var Group = register("Group", "", func(b *ir.Builder) {
	r := routed(b)
	first, order := firsts(b.Input("firsts"), r.experts), b.Output("order").Tensor(ir.I32, r.pairs())
	b.For("item", r.pairs(), func(pair ir.Value) {
		expert, run := r.expertOf(pair), pair.Div(r.runLength())
		_, before := r.count(b, run, pair, expert)
		order.Set(pair, first.At(expert, run).Add(before))
	})
})

// ExpertMatMuls returns the kernels that multiply pairs with their experts' matrices: for when an expert has hardly more than
// one pair, a few, and many. The last two are one description, whose best schedules differ.
func ExpertMatMuls(f quant.Format) []*Kernel {
	grouped := func(b *ir.Builder) { matMulGrouped(b, f) }
	return []*Kernel{
		forWeights("MatMulExperts", "", f, func(b *ir.Builder) { matMulExperts(b, f) }),
		forWeights("MatMulGrouped", "", f, grouped),
		forWeights("MatMulGroupedMany", "MatMulGrouped", f, grouped),
	}
}

// matMulExperts takes the pairs one by one.
func matMulExperts(b *ir.Builder, f quant.Format) {
	r := routed(b)
	rows, multiply := expertProducts(b, f, r)
	b.For("row", rows, func(row ir.Value) {
		b.For("pair", r.pairs(), func(pair ir.Value) { multiply(r.expertOf(pair), row, pair) })
	})
}

// matMulGrouped takes each expert's pairs together, from what [Tally] and [Group] wrote. So that a popular expert does not hold
// up the rest, its pairs are cut into at most so many slices, whose length is a multiple of the grain.
//
// It stays within its buffers whatever the order holds, since the tuner repeats it on another layer's.
func matMulGrouped(b *ir.Builder, f quant.Format) {
	r := routing{tokens: b.Size("tokens"), used: b.Size("used"), experts: b.Size("experts")}
	first, order := firsts(b.Input("firsts"), r.experts), b.Input("order").Tensor(ir.I32, r.pairs())
	slices, grain := b.Size("slices"), b.Size("grain")
	rows, multiply := expertProducts(b, f, r)
	b.For("row", rows, func(row ir.Value) {
		b.For("expert", r.experts, func(expert ir.Value) {
			place := func(expert ir.Value) ir.Value { return first.At(expert, 0).Min(r.pairs()).Max(0) }
			from, to, round := place(expert), place(expert.Add(1)), slices.Mul(grain)
			length := to.Sub(from).Add(round).Sub(1).Max(0).Div(round).Mul(grain)
			b.For("slice", slices, func(slice ir.Value) {
				start := from.Add(slice.Mul(length))
				b.For("token", to.Sub(start).Min(length).Max(0), func(i ir.Value) {
					multiply(expert, row, order.At(start.Add(i)).Min(r.pairs().Sub(1)).Max(0))
				})
			})
		})
	})
}

// expertProducts declares the rest of a product with experts, and returns what writes one element of it, as [MatMul] would. The
// matrices lie one after another, each in whole panels, and share consecutive pairs read one token of x.
func expertProducts(b *ir.Builder, f quant.Format, r routing) (rows ir.Value, multiply func(expert, row, pair ir.Value)) {
	rows, blocks, share := b.Size("rows"), b.Size("blocks"), b.Size("share")
	padded, inputs := roundUp(rows, quant.PanelRows), r.pairs().Div(share)
	matrices, panel := repacked(b.Input("w"), f, r.experts.Mul(padded), blocks), activations(b.Input("x"), f, inputs, blocks)
	out := b.Output("out").Tensor(ir.F32, apart(b, r.pairs(), "stride"), rows)
	panels := rows.Add(quant.PanelRows - 1).Div(quant.PanelRows)
	return rows, func(expert, row, pair ir.Value) {
		own := expert.Mul(panels).Mul(quant.PanelRows).Add(row)
		out.Set(dotRow(b, f, matrices, panel, blocks, own, inputs, pair.Div(share)), pair, row)
	}
}
