package arch

import (
	"cmp"
	"regexp"
)

func init() {
	register("bert", family{
		forward: bert, encoder: true,
		checkpoints: map[string]checkpoint{"bert": {
			aliases: map[string]string{"rms_norm_eps": "layer_norm_eps"},
			fixed:   Fixed{"position_embedding_type": `["absolute"]`, "is_decoder": `[false]`, "is_causal": `[false]`},
			read:    []step{readCommon(plainActivations, "gelu"), readPlainAttention(1e-12), readBERT},
			layout: layout{
				prefixes: []string{"bert."}, layers: "encoder.layer.",
				ignored: regexp.MustCompile(`embeddings\.position_ids$|^(bert\.)?pooler\.|^cls\.`), // with the heads of its pretraining
				names: names{
					"token_embd": "embeddings.word_embeddings", "token_types": "embeddings.token_type_embeddings",
					"position_embd": "embeddings.position_embeddings", "token_embd_norm": "embeddings.LayerNorm",
					"attn_q": "attention.self.query", "attn_k": "attention.self.key", "attn_v": "attention.self.value",
					"attn_output": "attention.output.dense", "attn_output_norm": "attention.output.LayerNorm",
					"ffn_up": "intermediate.dense", "ffn_down": "output.dense", "layer_output_norm": "output.LayerNorm",
				},
			},
		}},
		tiny: map[string]func(*Shape){"bert": func(s *Shape) {
			s.KVHeads, s.Tied, s.RopeBase, s.Optional = s.Heads, true, 0, []string{"token_types.weight"}
			s.Keys = map[string]any{tokenTypesKey: 2, "attention.causal": false, "pooling_type": int(Mean)}
		}},
	})
}

const tokenTypesKey = "tokenizer.ggml.token_type_count"

func readBERT(c *Config) error {
	var own struct {
		Types int `json:"type_vocab_size"`
	}
	if err := c.decode(&own); err != nil {
		return err
	}
	types := cmp.Or(own.Types, 2)
	c.Set(tokenTypesKey, types)
	c.Set("attention.causal", false)
	c.include(true, "token_types.weight")
	return c.checkSizes(map[string]int{"type_vocab_size": types})
}

// bert is an encoder: every token sees its whole text, and each norm comes after its sum. All tokens are of the first
// type. x is [tokens, width].
func bert(l *loader) {
	l.Bounded, l.biases = true, true
	g, top, table := l.Graph, l.top(), l.embedding()
	x := g.Embed(table)
	if types, ok := l.file.Meta.Int(tokenTypesKey); ok && top.has("token_types.weight") {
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
		x = g.Norm(g.Add(x, b.plainFeedForward(x, l.activation(plainActivations, "gelu"))), b.layerNorm("layer_output_norm"))
	}
	l.finish(g.Select(x), table)
}
