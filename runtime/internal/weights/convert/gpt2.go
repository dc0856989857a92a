package convert

import (
	"cmp"
	"fmt"
)

func (c *config) settleGPT2() error {
	c.Layers, c.Width, c.Heads, c.Context = c.NLayer, c.NEmbd, c.NHead, c.NPositions
	c.Hidden = cmp.Or(c.NInner, 4*c.Width)
	c.Epsilon = cmp.Or(c.LayerNormEps, 1e-5)
	if err := checkSizes(map[string]int{
		"vocab_size": c.Vocab, "n_layer": c.Layers, "n_embd": c.Width, "n_inner": c.Hidden, "n_head": c.Heads, "n_positions": c.Context,
	}); err != nil {
		return err
	}
	switch {
	case c.Width%c.Heads != 0:
		return fmt.Errorf("n_embd (%d) is not a multiple of n_head (%d)", c.Width, c.Heads)
	case c.Epsilon < 0:
		return fmt.Errorf("layer_norm_epsilon (%g) must be positive", c.Epsilon)
	}
	return nil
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
