package arch

import (
	"errors"
	"slices"

	"github.com/crown/crown/ir/kernels"
)

// noRopePeriod is the distance between SmolLM3's layers without RoPE, which GGUF has no key for.
const noRopePeriod = 4

func init() {
	layout := llamaLayout
	layout.interleaved = true
	register("smollm3", family{
		forward: smolLM3,
		checkpoints: map[string]checkpoint{"smollm3": {
			defaults: Fields{"rope_theta": 2e6, "num_key_value_heads": 4, "tie_word_embeddings": true, "no_rope_layer_interval": noRopePeriod},
			read:     []step{readCommon(gatedActivations, "silu"), readRotaryAttention, readLlama, readSmolLM3},
			layout:   layout,
		}},
		tiny: map[string]func(*Shape){"smollm3": func(s *Shape) { s.Layers, s.FFN, s.Tied = noRopePeriod, 256, true }},
	})
}

// smolLM3 is [llama] with no RoPE in every fourth layer. x is [tokens, width].
func smolLM3(l *loader) {
	g, table := l.Graph, l.embedding()
	x := g.Embed(table)
	rotation := g.Rotation(l.onlyRope(kernels.RopeAdjacent))
	for b := range l.blocks() {
		h := b.heads(false)
		q, k, v := b.qkv(g.Norm(x, b.rmsNorm("attn_norm")), h, h.queries)
		if (b.index+1)%noRopePeriod != 0 {
			q, k = g.Rope(q, rotation), g.Rope(k, rotation)
		}
		heads := g.Attend(h.Attention, q, k, v)
		x, heads = b.selected(x), b.selected(heads)
		x = g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width)))
		x = g.Add(x, b.feedForward(g.Norm(x, b.rmsNorm("ffn_norm")), l.activation(gatedActivations, "silu")))
	}
	l.finish(g.Norm(x, l.top().rmsNorm("output_norm")), table)
}

// readSmolLM3 refuses the arrangements of layers that GGUF cannot say.
func readSmolLM3(c *Config) error {
	var own struct {
		Rotates []int `json:"no_rope_layers"` // despite its name, 1 is for a layer with RoPE
		Period  int   `json:"no_rope_layer_interval"`
	}
	if err := c.decode(&own); err != nil {
		return err
	}
	usual := own.Rotates == nil && own.Period == noRopePeriod || len(own.Rotates) >= c.Layers
	for i, rotates := range own.Rotates[:min(c.Layers, len(own.Rotates))] {
		usual = usual && (rotates == 0) == ((i+1)%noRopePeriod == 0)
	}
	switch {
	case !usual:
		return errors.New("no_rope_layers and no_rope_layer_interval are supported only if they take RoPE from every fourth layer")
	case c.LayerTypes == nil && c.UseWindow && c.Window != 0, slices.Contains(c.LayerTypes, "sliding_attention"):
		return errors.New("a sliding_window is not supported for smollm3")
	}
	return nil
}
