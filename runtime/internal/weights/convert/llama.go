package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// settleLlama fills in the defaults of Llama and its relatives, and refuses what GGUF's versions of them cannot say.
func (c *config) settleLlama() error {
	if err := c.settleAttention(); err != nil {
		return err
	}
	if err := c.settleWindow(); err != nil || !c.hasExperts() {
		return err
	}
	return c.settleExperts()
}

func (c *config) hasExperts() bool { return c.ModelType == "mixtral" || c.ModelType == "qwen3_moe" }

// settleWindow clears the fields that the model's code does not read, so that [config.windowed] holds for all.
func (c *config) settleWindow() error {
	if c.ModelType == "llama" || c.arch != "llama" && !c.UseWindow {
		c.Window = 0
	}
	if c.hasExperts() {
		c.LayerTypes = nil
	}
	if c.hasExperts() || c.ModelType == "mistral" {
		c.FullLayers = 0
	}
	unknown := func(kind string) bool { return kind != "sliding_attention" && kind != "full_attention" }
	switch {
	case c.Window == 0:
		return nil
	case c.LayerTypes != nil && (len(c.LayerTypes) != c.Layers || slices.ContainsFunc(c.LayerTypes, unknown)):
		return errors.New("layer_types must list every layer, as sliding_attention or full_attention")
	case c.NewerRope != nil && c.NewerRope.Local != nil:
		return errors.New("rope_parameters of their own for sliding_attention are supported only for Gemma 3")
	case !orTrue(c.Causal):
		return errors.New("is_causal false is not supported with a sliding_window")
	}
	return checkSizes(map[string]int{"sliding_window": int(c.Window)})
}

func (c *config) windowed(layer int) bool {
	if c.LayerTypes != nil {
		return c.LayerTypes[layer] == "sliding_attention"
	}
	return layer >= c.FullLayers
}

// settleAttention does what the models with grouped, rotary attention have in common.
func (c *config) settleAttention() error {
	if err := c.checkSizes(); err != nil {
		return err
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Width/c.Heads)
	c.Epsilon = cmp.Or(c.Epsilon, 1e-6)
	if err := checkSizes(map[string]int{"num_key_value_heads": c.KVHeads, "head_dim": c.HeadDim}); err != nil {
		return err
	}
	switch {
	case c.Heads%c.KVHeads != 0:
		return fmt.Errorf("num_attention_heads (%d) is not a multiple of num_key_value_heads (%d)", c.Heads, c.KVHeads)
	case c.HeadDim%2 != 0:
		return fmt.Errorf("head_dim is %d, but RoPE needs an even size", c.HeadDim)
	case c.Epsilon < 0:
		return fmt.Errorf("rms_norm_eps (%g) must be positive", c.Epsilon)
	}
	return c.settleRope()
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
		if c.hasExperts() {
			experts(p, c, to, from)
		} else {
			feedForward(p, c, to, from)
		}
	}
	p.vector("output_norm.weight", "norm.weight", c.Width, order{})
	p.head(embedding, c)
	if p.err == nil { // so that the sizes are a real model's
		p.addAttention(c)
		p.addWindow(c)
	}
}

// addWindow writes the window, if any layer has it, and lists the layers unless all have.
func (p *plan) addWindow(c *config) {
	var windowed []bool
	for i := 0; i < c.Layers && c.Window > 0; i++ {
		windowed = append(windowed, c.windowed(i))
	}
	if !slices.Contains(windowed, true) {
		return
	}
	p.size("attention.sliding_window", int(c.Window))
	if slices.Contains(windowed, false) {
		p.meta[p.arch+".attention.sliding_window_pattern"] = windowed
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
