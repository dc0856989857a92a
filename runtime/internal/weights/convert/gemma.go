package convert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// gemmaPeriod is the usual distance between Gemma 3's global layers, which GGUF leaves unsaid.
const gemmaPeriod = 6

// gemmaDefaults are transformers' own. The published folders with a vision tower rely on them.
var gemmaDefaults = config{
	Vocab: 262208, Layers: 26, Width: 2304, Hidden: 9216, Heads: 8, KVHeads: 4, HeadDim: 256, Context: 131072, Tied: true,
	Theta: 1e6, LocalTheta: 1e4, Window: 4096, Period: gemmaPeriod, QueryScalar: 256, Activation: "gelu_pytorch_tanh",
}

func (c *config) settleGemma() error {
	if err := c.settleAttention(); err != nil {
		return err
	}
	if c.NewerRope != nil && c.NewerRope.Local != nil {
		if kind := c.NewerRope.Local.kind(); kind != "default" {
			return fmt.Errorf("the RoPE scaling type %q is not supported for sliding_attention; only default is", kind)
		}
		c.LocalTheta = cmp.Or(c.NewerRope.Local.Theta, c.LocalTheta)
	}
	if err := c.settlePeriod(); err != nil {
		return err
	}
	// GGUF has no key for the scale of attention. It follows the head's size, except in the 27B model, known by its depth.
	scalar := c.HeadDim
	if c.Layers == 62 {
		scalar = c.Width / c.Heads
	}
	switch {
	case c.QueryScalar != float64(scalar):
		return fmt.Errorf("query_pre_attn_scalar %g is not supported; for a model of this shape, only %d is", c.QueryScalar, scalar)
	case c.LocalTheta <= 0 || c.LogitCap < 0:
		return fmt.Errorf("rope_local_base_freq (%g) and final_logit_softcapping (%g) must be positive", c.LocalTheta, c.LogitCap)
	}
	return checkSizes(map[string]int{"sliding_window": int(c.Window), "sliding_window_pattern": c.Period})
}

// settlePeriod reads the period from layer_types, where the folder has them.
func (c *config) settlePeriod() error {
	if c.LayerTypes == nil {
		return nil
	}
	c.Period = cmp.Or(slices.Index(c.LayerTypes, "full_attention")+1, max(gemmaPeriod, len(c.LayerTypes)+1))
	regular := len(c.LayerTypes) == c.Layers
	for i, kind := range c.LayerTypes {
		global := (i+1)%c.Period == 0
		regular = regular && (global && kind == "full_attention" || !global && kind == "sliding_attention")
	}
	if !regular {
		return errors.New("layer_types must list every layer, with full_attention at regular steps and sliding_attention between")
	}
	return nil
}

// gemma lays out Gemma 3's language model. Its norms multiply by one more than their weights, and GGUF stores that sum.
func gemma(p *plan, c *config) {
	p.addAttention(c)
	p.meta["gemma3.rope.freq_base_swa"] = float32(c.LocalTheta)
	if c.Period != 1 {
		p.size("attention.sliding_window", int(c.Window))
	}
	if c.Period != 1 && c.Period != gemmaPeriod {
		p.size("attention.sliding_window_pattern", c.Period)
	}
	if c.LogitCap != 0 {
		p.meta["gemma3.final_logit_softcapping"] = float32(c.LogitCap)
	}
	norm := func(name, from string, n int) { p.vector(name+".weight", from+".weight", n, order{plusOne: true}) }

	embedding := p.matrix("token_embd.weight", "embed_tokens.weight", c.Vocab, c.Width, order{})
	for i := 0; i < c.Layers && p.err == nil; i++ {
		to, from := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("layers.%d.", i)
		norm(to+"attn_norm", from+"input_layernorm", c.Width)
		attention(p, c, to, from, false, order{})
		norm(to+"attn_q_norm", from+"self_attn.q_norm", c.HeadDim)
		norm(to+"attn_k_norm", from+"self_attn.k_norm", c.HeadDim)
		norm(to+"post_attention_norm", from+"post_attention_layernorm", c.Width)
		norm(to+"ffn_norm", from+"pre_feedforward_layernorm", c.Width)
		feedForward(p, c, to, from)
		norm(to+"post_ffw_norm", from+"post_feedforward_layernorm", c.Width)
	}
	norm("output_norm", "norm", c.Width)
	p.head(embedding, c)
	p.ignoreUnder("vision_tower.", "multi_modal_projector.", "model.vision_tower.", "model.multi_modal_projector.")
}
