package arch

import (
	"math"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// gemma4 is like [gemma3], with wider heads in the layers that see everything. The small models give each layer an
// embedding of its own, and let their last layers share a cache; one has experts beside each dense network.
// x is [tokens, width].
func gemma4(l *loader) {
	l.headNorms = true
	g, table := l.Graph, l.embedding()
	x := g.Scale(g.Embed(table), root(l.width))
	rotations, caches := l.byWindow(), map[bool]*graph.Cache{}
	activation := l.activation(Gated, "gelu_pytorch_tanh")
	own := l.sizeOrZero("embedding_length_per_layer_input") // the width of a layer's own embedding
	var inputs graph.Tensor
	if own > 0 {
		inputs = l.layerInputs(table, own)
	}
	for b := range l.blocks() {
		windowed := b.windowed(0)
		heads, h := b.gemmaAttention(g.Norm(x, b.rmsNorm("attn_norm")), windowed, rotations[windowed], caches)
		var input graph.Tensor
		if own > 0 {
			input = g.Slice(inputs, b.index*own, own, l.layers*own)
		}
		if b.last {
			if x, heads = g.Select(x), g.Select(heads); own > 0 {
				input = g.Select(input)
			}
		}
		x = g.Add(x, g.Norm(g.Project(heads, b.linear("attn_output", h.queries, l.width)), b.rmsNorm("post_attention_norm")))
		x = g.Add(x, g.Norm(b.gemmaFeedForward(x, activation), b.rmsNorm("post_ffw_norm")))
		if own > 0 {
			gated := g.Update(activation, g.Project(x, b.linear("inp_gate", l.width, own)), input)
			x = g.Add(x, g.Norm(g.Project(gated, b.linear("proj", own, l.width)), b.rmsNorm("post_norm")))
		}
		if scale := b.optional("layer_output_scale.weight", 1); scale != nil {
			x = g.Scale(x, scale[0])
		}
	}
	l.finish(g.Norm(x, l.top().rmsNorm("output_norm")), table)
}

// layerInputs is every layer's own embedding, side by side. It looks the tokens up for itself, apart from the residual
// stream, so that a second device can do the same.
func (l *loader) layerInputs(table *graph.Matrix, own int) graph.Tensor {
	g, top, all := l.Graph, l.top(), l.layers*own
	// The scale of the embedding and that of its projection cancel.
	projected := g.Project(g.Embed(table), graph.Linear{Matrix: top.matrix("per_layer_model_proj", l.width, all)})
	looked := g.Scale(g.Embed(top.matrix("per_layer_token_embd", all, l.Vocab)), root(own))
	return g.Scale(g.Add(looked, g.Norm(projected, top.rms(top.vector("per_layer_proj_norm.weight", own)))), 1/math.Sqrt2)
}

// gemmaAttention notes in caches the last of each kind, for the layers that have none.
func (b block) gemmaAttention(x graph.Tensor, windowed bool, rotation graph.Rotation, caches map[bool]*graph.Cache) (graph.Tensor, heads) {
	g, l, h := b.l.Graph, b.l, b.heads(windowed)
	h.Scale = 1
	layers := []graph.Linear{b.linear("attn_q", l.width, h.queries)}
	query := func(q graph.Tensor) graph.Tensor { return g.Rope(g.Norm(q, b.headNorm("attn_q_norm", h)), rotation) }
	if b.index >= l.layers-l.sizeOrZero("attention.shared_kv_layers") {
		if shared := caches[windowed]; shared == nil || *shared != *h.Cache {
			l.failf("layer %d shares keys and values, and no earlier layer has any of their shape", b.index)
		} else {
			h.Cache = shared
		}
		l.skip(b.prefix+"attn_k.", b.prefix+"attn_v.", b.prefix+"attn_k_norm.")
		return g.Recall(h.Attention, query(g.Project(x, layers[0]))), h
	}
	if layers = append(layers, b.linear("attn_k", l.width, h.keys)); b.has("attn_v.weight") { // or else the keys serve as values
		layers = append(layers, b.linear("attn_v", l.width, h.keys))
	}
	out := g.ProjectAll(x, layers...)
	q, k := query(out[0]), g.Rope(g.Norm(out[1], b.headNorm("attn_k_norm", h)), rotation)
	caches[windowed] = h.Cache
	return g.Attend(h.Attention, q, k, g.Norm(out[len(out)-1], b.rms(l.repeat(1, h.Dim)))), h
}

func (b block) gemmaFeedForward(x graph.Tensor, activation *kernels.Kernel) graph.Tensor {
	g, l := b.l.Graph, b.l
	dense := g.FeedForward(g.Norm(x, b.rmsNorm("ffn_norm")), b.dense(activation))
	if !b.has("ffn_gate_inp.weight") {
		return dense
	}
	routed := g.Scale(g.Norm(x, b.rms(b.vector("ffn_gate_inp.scale", l.width))), 1/root(l.width))
	mixed := g.Mix(g.Norm(x, b.rmsNorm("pre_ffw_norm_2")), b.route(routed), b.experts(activation))
	return g.Add(g.Norm(dense, b.rmsNorm("post_ffw_norm_1")), g.Norm(mixed, b.rmsNorm("post_ffw_norm_2")))
}
