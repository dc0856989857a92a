package arch

// gpt2 has learned positions, layer norms, and one matrix for queries, keys and values. x is [tokens, width].
func gpt2(l *loader) {
	l.Bounded, l.joined, l.biases = true, true, true
	g, table := l.Graph, l.embedding()
	x := g.Add(g.Embed(table), g.EmbedPosition(l.top().matrix("position_embd", l.width, l.Context)))
	for b := range l.blocks() {
		h := b.heads(false)
		q, k, v := b.qkv(g.Norm(x, b.layerNorm("attn_norm")), h, h.queries)
		heads := g.Attend(h.Attention, q, k, v)
		if b.last {
			x, heads = g.Select(x), g.Select(heads)
		}
		x = g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width)))
		x = g.Add(x, b.plainFeedForward(g.Norm(x, b.layerNorm("ffn_norm")), l.activation(Plain, "gelu_new")))
	}
	l.finish(g.Norm(x, l.top().layerNorm("output_norm")), table)
}
