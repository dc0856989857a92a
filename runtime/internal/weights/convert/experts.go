package convert

import (
	"cmp"
	"errors"
	"fmt"
)

// settleExperts is for Mixtral and Qwen3's mixtures of experts.
func (c *config) settleExperts() error {
	c.Experts = cmp.Or(c.Experts, c.QwenExperts)
	if c.ModelType == "mixtral" {
		c.ExpertHidden = c.Hidden
	} else if !c.NormalizeTop {
		return errors.New("experts are supported only with norm_topk_prob true")
	}
	if err := checkSizes(map[string]int{
		"num_local_experts (or num_experts)": c.Experts, "num_experts_per_tok": c.ExpertsUsed, "moe_intermediate_size": c.ExpertHidden,
	}); err != nil {
		return err
	}
	if c.ExpertsUsed > c.Experts {
		return fmt.Errorf("num_experts_per_tok is %d, but there are %d experts", c.ExpertsUsed, c.Experts)
	}
	return nil
}

// experts lays out a layer's router, and stacks each of its experts' three matrices in one tensor.
func experts(p *plan, c *config, to, from string) {
	p.size("expert_count", c.Experts)
	p.size("expert_used_count", c.ExpertsUsed)
	if p.arch == "qwen3moe" {
		p.size("expert_feed_forward_length", c.ExpertHidden)
	}
	block, names := from+"mlp.", [3]string{"gate_proj", "up_proj", "down_proj"}
	if p.has(from + "block_sparse_moe.gate.weight") {
		block, names = from+"block_sparse_moe.", [3]string{"w1", "w3", "w2"}
	}
	p.matrix(to+"ffn_gate_inp.weight", block+"gate.weight", c.Experts, c.Width, order{})

	dims := [3][]int{{c.Width, c.ExpertHidden, c.Experts}, {c.Width, c.ExpertHidden, c.Experts}, {c.ExpertHidden, c.Width, c.Experts}}
	var parts [3][]part
	if p.has(block + "experts.gate_up_proj") { // stacked already, with each expert's gate above its up
		both := p.take(block+"experts.gate_up_proj", []int{c.Experts, 2 * c.ExpertHidden, c.Width})
		down := p.take(block+"experts.down_proj", []int{c.Experts, c.Width, c.ExpertHidden})
		for e, size := 0, c.Width*c.ExpertHidden; e < c.Experts && p.err == nil; e++ {
			parts[0] = append(parts[0], part{both, 2 * e * size})
			parts[1] = append(parts[1], part{both, (2*e + 1) * size})
			parts[2] = append(parts[2], part{down, e * size})
		}
	} else {
		for e := 0; e < c.Experts && p.err == nil; e++ {
			for i, name := range names {
				source := p.take(fmt.Sprintf("%sexperts.%d.%s.weight", block, e, name), []int{dims[i][1], dims[i][0]})
				parts[i] = append(parts[i], part{source: source})
			}
		}
	}
	for i, name := range []string{"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight"} {
		p.outputs = append(p.outputs, output{name: to + name, dims: dims[i], parts: parts[i]})
	}
}
