package convert

import (
	"cmp"
	"fmt"
)

// IsBERT reports whether a folder holds a BERT model. What is wrong with a folder is left for its conversion to say.
func IsBERT(dir string) bool {
	c, err := readConfig(dir)
	return err == nil && c.arch == "bert"
}

func (c *config) settleBERT() error {
	c.Epsilon = cmp.Or(c.BERTEpsilon, 1e-12)
	c.TokenTypes = cmp.Or(c.TokenTypes, 2)
	if err := c.checkSizes(); err != nil {
		return err
	}
	switch {
	case c.Width%c.Heads != 0:
		return fmt.Errorf("hidden_size (%d) is not a multiple of num_attention_heads (%d)", c.Width, c.Heads)
	case c.Epsilon < 0:
		return fmt.Errorf("layer_norm_eps (%g) must be positive", c.Epsilon)
	}
	return checkSizes(map[string]int{"type_vocab_size": c.TokenTypes})
}

// bert lays out BERT's encoder, without the heads that it was pretrained with.
func bert(p *plan, c *config) {
	p.meta["bert.attention.layer_norm_epsilon"] = float32(c.Epsilon)
	p.meta["bert.attention.causal"] = false
	p.meta[tokenizerKey+"token_type_count"] = uint32(c.TokenTypes)

	scale, shift := "LayerNorm.weight", "LayerNorm.bias"
	if p.has("embeddings.LayerNorm.gamma") { // the first checkpoints
		scale, shift = "LayerNorm.gamma", "LayerNorm.beta"
	}
	norm := func(name, from string) {
		p.vector(name+".weight", from+scale, c.Width, order{})
		p.vector(name+".bias", from+shift, c.Width, order{})
	}

	p.matrix("token_embd.weight", "embeddings.word_embeddings.weight", c.Vocab, c.Width, order{})
	p.matrix("token_types.weight", "embeddings.token_type_embeddings.weight", c.TokenTypes, c.Width, order{})
	p.matrix("position_embd.weight", "embeddings.position_embeddings.weight", c.Context, c.Width, order{})
	norm("token_embd_norm", "embeddings.")
	for i := 0; i < c.Layers && p.err == nil; i++ {
		to, from := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("encoder.layer.%d.", i)
		p.linear(to+"attn_q", from+"attention.self.query", c.Width, c.Width, true, order{})
		p.linear(to+"attn_k", from+"attention.self.key", c.Width, c.Width, true, order{})
		p.linear(to+"attn_v", from+"attention.self.value", c.Width, c.Width, true, order{})
		p.linear(to+"attn_output", from+"attention.output.dense", c.Width, c.Width, true, order{})
		norm(to+"attn_output_norm", from+"attention.output.")
		p.linear(to+"ffn_up", from+"intermediate.dense", c.Hidden, c.Width, true, order{})
		p.linear(to+"ffn_down", from+"output.dense", c.Width, c.Hidden, true, order{})
		norm(to+"layer_output_norm", from+"output.")
	}
	p.ignore("embeddings.position_ids")
	p.ignoreUnder("pooler.", "bert.pooler.", "cls.")
}
