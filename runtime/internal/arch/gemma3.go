package arch

// gemma3 has a norm before and after each part of a layer, and a window in five layers of six. x is [tokens, width].
func gemma3(l *loader) {
	l.headNorms = true
	g, table := l.Graph, l.embedding()
	x := g.Scale(g.Embed(table), root(l.width))
	rotations, activation := l.byWindow(), l.activation(Gated, "gelu_pytorch_tanh")
	for b := range l.blocks() {
		windowed := b.windowed(6)
		h, rotation := b.heads(windowed), rotations[windowed]
		if l.layers == 62 { // the 27B model, whose files do not say that its scale is another
			h.Scale = 1 / root(l.width/len(h.Sinks))
		}
		q, k, v := b.qkv(g.Norm(x, b.rmsNorm("attn_norm")), h, h.queries)
		q = g.Rope(g.Norm(q, b.headNorm("attn_q_norm", h)), rotation)
		k = g.Rope(g.Norm(k, b.headNorm("attn_k_norm", h)), rotation)
		heads := g.Attend(h.Attention, q, k, v)
		if b.last {
			x, heads = g.Select(x), g.Select(heads)
		}
		x = g.Add(x, g.Norm(g.Project(heads, b.linear("attn_output", h.queries, l.width)), b.rmsNorm("post_attention_norm")))
		x = g.Add(x, g.Norm(b.feedForward(g.Norm(x, b.rmsNorm("ffn_norm")), activation), b.rmsNorm("post_ffw_norm")))
	}
	l.finish(g.Norm(x, l.top().rmsNorm("output_norm")), table)
}
