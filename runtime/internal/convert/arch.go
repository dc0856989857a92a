package convert

import "fmt"

// An architecture is how one model_type is read and written.
type architecture struct {
	name     string   // in GGUF
	prefixes []string // one is before every tensor but the head, unless the checkpoint was saved without a head
	defaults config
	settle   func(*config) error // completes the configuration, and refuses what GGUF cannot say
	layout   func(*plan, *config)
}

var underModel = []string{"model."}

// architectures is keyed by config.json's model_type.
var architectures = map[string]architecture{
	"llama":       {"llama", underModel, config{}, (*config).settleLlama, llama},
	"mistral":     {"llama", underModel, config{}, (*config).settleLlama, llama},
	"mixtral":     {"llama", underModel, config{Theta: 1e6, Epsilon: 1e-5}, (*config).settleExperts, llama},
	"qwen2":       {"qwen2", underModel, config{}, (*config).settleLlama, llama},
	"qwen3":       {"qwen3", underModel, config{}, (*config).settleLlama, llama},
	"qwen3_moe":   {"qwen3moe", underModel, config{}, (*config).settleExperts, llama},
	"gemma3_text": {"gemma3", underModel, gemmaDefaults, (*config).settleGemma, gemma},
	"gemma3":      {"gemma3", []string{"language_model.model.", "model.language_model."}, gemmaDefaults, (*config).settleGemma, gemma},
	"gpt2":        {"gpt2", []string{"transformer."}, config{Tied: true}, (*config).settleGPT2, gpt2},
	"bert":        {"bert", []string{"bert."}, config{}, (*config).settleBERT, bert},
}

// llama lays out Llama, Qwen2 (which adds biases to Q, K and V) and Qwen3 (which adds norms to Q and K), with or
// without experts.
func llama(p *plan, c *config) {
	var rotary order // GGUF's llama rotates neighbouring elements; the Qwens rotate halves, as the source does
	if p.arch == "llama" {
		rotary.interleave = c.HeadDim
		p.size("vocab_size", c.Vocab)
		p.size("rope.dimension_count", c.HeadDim)
	}

	embedding := p.matrix("token_embd.weight", "embed_tokens.weight", c.Vocab, c.Width, order{})
	for i := 0; i < c.Layers && p.err == nil; i++ {
		to, from := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("layers.%d.", i)
		p.vector(to+"attn_norm.weight", from+"input_layernorm.weight", c.Width, order{})
		attention(p, c, to, from, c.AttentionBias || p.arch == "qwen2", rotary)
		if p.arch == "qwen3" || p.arch == "qwen3moe" {
			p.vector(to+"attn_q_norm.weight", from+"self_attn.q_norm.weight", c.HeadDim, order{})
			p.vector(to+"attn_k_norm.weight", from+"self_attn.k_norm.weight", c.HeadDim, order{})
		}
		p.vector(to+"ffn_norm.weight", from+"post_attention_layernorm.weight", c.Width, order{})
		if c.ModelType == "mixtral" || c.ModelType == "qwen3_moe" {
			experts(p, c, to, from)
		} else {
			feedForward(p, c, to, from)
		}
	}
	p.vector("output_norm.weight", "norm.weight", c.Width, order{})
	p.head(embedding, c)
	if p.err == nil { // so that the sizes are a real model's
		p.addAttention(c)
	}
}

// addAttention writes the keys of grouped, rotary attention behind an RMS norm.
func (p *plan) addAttention(c *config) {
	p.size("attention.head_count_kv", c.KVHeads)
	p.size("attention.key_length", c.HeadDim)
	p.size("attention.value_length", c.HeadDim)
	p.meta[p.arch+".attention.layer_norm_rms_epsilon"] = float32(c.Epsilon)
	p.addRope(c)
}

func attention(p *plan, c *config, to, from string, qkvBias bool, rotary order) {
	from += "self_attn."
	p.linear(to+"attn_q", from+"q_proj", c.Heads*c.HeadDim, c.Width, qkvBias, rotary)
	p.linear(to+"attn_k", from+"k_proj", c.KVHeads*c.HeadDim, c.Width, qkvBias, rotary)
	p.linear(to+"attn_v", from+"v_proj", c.KVHeads*c.HeadDim, c.Width, qkvBias, order{})
	p.linear(to+"attn_output", from+"o_proj", c.Width, c.Heads*c.HeadDim, p.arch == "llama" && c.AttentionBias, order{})
	p.ignore(from + "rotary_emb.inv_freq")
}

func feedForward(p *plan, c *config, to, from string) {
	bias := p.arch == "llama" && c.MLPBias
	p.linear(to+"ffn_gate", from+"mlp.gate_proj", c.Hidden, c.Width, bias, order{})
	p.linear(to+"ffn_up", from+"mlp.up_proj", c.Hidden, c.Width, bias, order{})
	p.linear(to+"ffn_down", from+"mlp.down_proj", c.Width, c.Hidden, bias, order{})
}

// gpt2 lays out GPT-2, whose checkpoints hold each layer's matrices as [inputs, outputs].
func gpt2(p *plan, c *config) {
	p.meta["gpt2.attention.layer_norm_epsilon"] = float32(c.Epsilon)

	norm := func(name, from string) {
		p.vector(name+".weight", from+".weight", c.Width, order{})
		p.vector(name+".bias", from+".bias", c.Width, order{})
	}
	linear := func(name, from string, rows, cols int) {
		p.matrix(name+".weight", from+".weight", rows, cols, order{transpose: true})
		p.vector(name+".bias", from+".bias", rows, order{})
	}

	embedding := p.matrix("token_embd.weight", "wte.weight", c.Vocab, c.Width, order{})
	p.matrix("position_embd.weight", "wpe.weight", c.Context, c.Width, order{})
	for i := 0; i < c.Layers && p.err == nil; i++ {
		to, from := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("h.%d.", i)
		norm(to+"attn_norm", from+"ln_1")
		linear(to+"attn_qkv", from+"attn.c_attn", 3*c.Width, c.Width)
		linear(to+"attn_output", from+"attn.c_proj", c.Width, c.Width)
		norm(to+"ffn_norm", from+"ln_2")
		linear(to+"ffn_up", from+"mlp.c_fc", c.Hidden, c.Width)
		linear(to+"ffn_down", from+"mlp.c_proj", c.Width, c.Hidden)
		p.ignore(from + "attn.bias") // the causal mask
		p.ignore(from + "attn.masked_bias")
	}
	norm("output_norm", "ln_f")
	p.head(embedding, c)
}
