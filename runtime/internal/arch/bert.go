package arch

// bert is an encoder: every token sees its whole text, and each norm comes after its sum. All tokens are of the first
// type. x is [tokens, width].
func bert(l *loader) {
	l.Bounded, l.biases = true, true
	g, top, table := l.Graph, l.top(), l.embedding()
	x := g.Embed(table)
	if types, ok := l.file.Meta.Int("tokenizer.ggml.token_type_count"); ok && top.has("token_types.weight") {
		if all := top.vector("token_types.weight", l.width, types); len(all) > 0 {
			x = g.Bias(x, all[:l.width])
		}
	}
	x = g.Norm(g.Add(x, g.EmbedPosition(top.matrix("position_embd", l.width, l.Context))), top.layerNorm("token_embd_norm"))
	for b := range l.blocks() {
		h := b.heads(false)
		q, k, v := b.qkv(x, h, h.queries)
		heads := g.Attend(h.Attention, q, k, v)
		x = g.Norm(g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width))), b.layerNorm("attn_output_norm"))
		x = g.Norm(g.Add(x, b.plainFeedForward(x, l.activation(Plain, "gelu"))), b.layerNorm("layer_output_norm"))
	}
	l.finish(g.Select(x), table)
}
