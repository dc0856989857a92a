package arch

import (
	"github.com/crown/crown/ir/kernels"
)

// llama is Llama's pre-norm transformer, and Mistral's. Qwen2 is the same with biases, Qwen3 with a norm on each head,
// and Phi-3 with its matrices joined. Mixtral and Qwen3-MoE have experts. A window, as Mistral and Phi-3 may
// have, is in every layer unless the file lists them. x is [tokens, width].
func llama(l *loader, pairing *kernels.Kernel) {
	g, table := l.Graph, l.embedding()
	x := g.Embed(table)
	forQueries, forKeys := l.rotations(pairing)
	for b := range l.blocks() {
		h := b.heads(b.windowed(everyLayer))
		q, k, v := b.qkv(g.Norm(x, b.rmsNorm("attn_norm")), h, h.queries)
		q = g.Rope(g.Norm(q, b.headNorm("attn_q_norm", h)), forQueries)
		k = g.Rope(g.Norm(k, b.headNorm("attn_k_norm", h)), forKeys)
		heads := g.Attend(h.Attention, q, k, v)
		if b.last {
			x, heads = g.Select(x), g.Select(heads)
		}
		x = g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width)))
		x = g.Add(x, b.feedForward(g.Norm(x, b.rmsNorm("ffn_norm")), l.activation(Gated, "silu")))
	}
	l.finish(g.Norm(x, l.top().rmsNorm("output_norm")), table)
}
