package graph

import "slices"

// BeginLayer marks where a layer starts. Only the residual stream may pass from one layer to the next, beside what
// the ops before the first layer have made apart from it.
func (g *Graph) BeginLayer() { g.layers = append(g.layers, len(g.Ops)) }

// Layers is the number of layers.
func (g *Graph) Layers() int { return len(g.layers) }

// Splits reports whether the graph can be cut before a layer, which it cannot if a later one reads an earlier one's cache.
func (g *Graph) Splits(layer int) bool {
	before, after := g.Ops[:g.layers[layer]], g.Ops[g.layers[layer]:]
	return !slices.ContainsFunc(after, func(op Op) bool {
		return op.Cache != nil && slices.ContainsFunc(before, func(earlier Op) bool { return earlier.Cache == op.Cache })
	})
}

// Split cuts the graph before a layer, for two devices. The first's Logits are the residual stream, which the second
// takes by an [Input] op. The second makes again whatever else it needs from before the first layer.
func (g *Graph) Split(layer int) (first, second *Graph) {
	start, cut := g.layers[0], g.layers[layer]
	first, second = &Graph{Ops: g.Ops[:cut], Shapes: g.Shapes}, &Graph{Ops: slices.Clone(g.Ops[cut:]), Shapes: g.Shapes, Logits: g.Logits}
	needed := func(t Tensor) bool {
		return slices.ContainsFunc(second.Ops, func(user Op) bool { return slices.Contains(user.In, t) })
	}
	for _, op := range g.Ops[start:cut] {
		if i := slices.IndexFunc(op.writes(), needed); i >= 0 {
			first.Logits = op.writes()[i]
		}
	}
	for _, op := range slices.Backward(g.Ops[:start]) {
		if t := op.Subject(); t != first.Logits && needed(t) {
			second.Ops = slices.Insert(second.Ops, 0, op)
		}
	}
	second.Ops = slices.Insert(second.Ops, 0, Op{Kind: Input, Out: []Tensor{first.Logits}})
	return first, second
}
