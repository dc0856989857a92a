package arch

import (
	"cmp"
	"regexp"
)

func init() {
	register("gpt2", family{
		forward: gpt2,
		checkpoints: map[string]checkpoint{"gpt2": {
			defaults: Fields{"tie_word_embeddings": true},
			aliases: map[string]string{
				"num_hidden_layers": "n_layer", "hidden_size": "n_embd", "intermediate_size": "n_inner", "num_attention_heads": "n_head",
				"max_position_embeddings": "n_positions", "rms_norm_eps": "layer_norm_epsilon", "hidden_act": "activation_function",
			},
			fixed: Fixed{"scale_attn_weights": `[true]`, "scale_attn_by_inverse_layer_idx": `[false]`},
			read:  []step{readGPT2, readCommon(plainActivations, "gelu_new"), readPlainAttention(1e-5)},
			layout: layout{
				prefixes: []string{"transformer."}, layers: "h.", transposed: true,
				ignored: regexp.MustCompile(`\.attn\.(masked_)?bias$`), // the causal mask
				names: names{
					"token_embd": "wte", "position_embd": "wpe", "output_norm": "ln_f", "output": "lm_head",
					"attn_norm": "ln_1", "attn_qkv": "attn.c_attn", "attn_output": "attn.c_proj",
					"ffn_norm": "ln_2", "ffn_up": "mlp.c_fc", "ffn_down": "mlp.c_proj",
				},
			},
		}},
		tiny: map[string]func(*Shape){"gpt2": func(s *Shape) { s.KVHeads, s.Tied, s.RopeBase = s.Heads, true, 0 }},
		published: []Shape{{Name: "gpt2", Layers: 12, Width: 768, FFN: 3072, Heads: 12, KVHeads: 12, HeadDim: 64,
			Vocab: 50257, Context: 1024, Tied: true, Epsilon: 1e-5}},
	})
}

func readGPT2(c *Config) error {
	c.Hidden = cmp.Or(c.Hidden, 4*c.Width)
	return nil
}

// gpt2 has learned positions, layer norms, and one matrix for queries, keys and values. x is [tokens, width].
func gpt2(l *loader) {
	l.Bounded, l.joined, l.biases = true, true, true
	g, table := l.Graph, l.embedding()
	x := g.Add(g.Embed(table), g.EmbedPosition(l.top().matrix("position_embd", l.width, l.Context)))
	for b := range l.blocks() {
		h := b.heads(false)
		q, k, v := b.qkv(g.Norm(x, b.layerNorm("attn_norm")), h, h.queries)
		heads := g.Attend(h.Attention, q, k, v)
		x, heads = b.selected(x), b.selected(heads)
		x = g.Add(x, g.Project(heads, b.linear("attn_output", h.queries, l.width)))
		x = g.Add(x, b.plainFeedForward(g.Norm(x, b.layerNorm("ffn_norm")), l.activation(plainActivations, "gelu_new")))
	}
	l.finish(g.Norm(x, l.top().layerNorm("output_norm")), table)
}
