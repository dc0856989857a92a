package arch

import (
	"github.com/crown/crown/ir/kernels"
)

func init() {
	register("gpt-oss", family{
		forward: gptOSS,
		tiny: map[string]func(*Shape){"gpt-oss": func(s *Shape) {
			s.Window, s.Period = 40, 2
			s.addExperts()
			s.addYaRN()
		}},
	})
}

// gptOSS has a sink for each head, a window in every second layer, and experts with biases. x is [tokens, width].
func gptOSS(l *loader) {
	l.biases, l.smoothYaRN = true, true
	g, table := l.Graph, l.embedding()
	x := g.Embed(table)
	rotation := g.Rotation(l.onlyRope(kernels.RopeHalves))
	for b := range l.blocks() {
		h := b.heads(b.windowed(2))
		h.Sinks = b.vector("attn_sinks.weight", len(h.Sinks))
		q, k, v := b.qkv(g.Norm(x, b.rmsNorm("attn_norm")), h, h.queries)
		heads := g.Attend(h.Attention, g.Rope(q, rotation), g.Rope(k, rotation), v)
		x, heads = b.selected(x), b.selected(heads)
		x = g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width)))
		x = g.Add(x, b.feedForward(g.Norm(x, b.rmsNorm("post_attention_norm")), kernels.ClampedGLU))
	}
	l.finish(g.Norm(x, l.top().rmsNorm("output_norm")), table)
}
