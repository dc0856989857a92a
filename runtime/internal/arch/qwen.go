package arch

import (
	"cmp"
	"errors"

	"github.com/crown/crown/ir/kernels"
)

func init() {
	read := func(more ...step) []step {
		return append([]step{readCommon(gatedActivations, "silu"), readRotaryAttention, readQwen}, more...)
	}
	defaults := Fields{"sliding_window": 4096, "max_window_layers": 28}
	register("qwen2", family{
		forward:     func(l *loader) { llama(l, kernels.RopeHalves) },
		checkpoints: map[string]checkpoint{"qwen2": {layout: llamaLayout, read: read(readQwenWindow), defaults: defaults}},
		tiny:        map[string]func(*Shape){"qwen2": func(s *Shape) { s.KVHeads, s.Optional = 1, qkvBiases }},
		published: []Shape{{Name: "qwen2.5-0.5b", Layers: 24, Width: 896, FFN: 4864, Heads: 14, KVHeads: 2, HeadDim: 64,
			Vocab: 151936, Context: 32768, Tied: true, Epsilon: 1e-6, RopeBase: 1e6, Optional: qkvBiases}},
	})
	register("qwen3", family{
		forward:     qwen3,
		checkpoints: map[string]checkpoint{"qwen3": {layout: llamaLayout, read: read(readQwenWindow), defaults: defaults}},
		tiny:        map[string]func(*Shape){"qwen3": func(s *Shape) { s.HeadDim, s.Tied = 128, true }},
		published: []Shape{{Name: "qwen3-0.6b", Layers: 28, Width: 1024, FFN: 3072, Heads: 16, KVHeads: 8, HeadDim: 128,
			Vocab: 151936, Context: 40960, Tied: true, Epsilon: 1e-6, RopeBase: 1e6}},
	})
	register("qwen3moe", family{
		forward: qwen3,
		checkpoints: map[string]checkpoint{"qwen3_moe": {
			layout: llamaLayout, read: read(readQwenExperts), defaults: defaults, fixed: Fixed{"decoder_sparse_step": `[1]`, "mlp_only_layers": `[[]]`},
		}},
		tiny: map[string]func(*Shape){"qwen3moe": func(s *Shape) {
			s.Experts, s.Used, s.ExpertFFN = 6, 3, 256
			s.addYaRN()
		}},
		// One is a quarter of Qwen3-30B-A3B's layers, and the other has its experts, at widths that make it about a gigabyte in Q4_K_M.
		published: []Shape{
			{Name: "qwen3-moe-8b", Layers: 12, Width: 2048, FFN: 6144, Heads: 32, KVHeads: 4, HeadDim: 128,
				Vocab: 151936, Context: 40960, Epsilon: 1e-6, RopeBase: 1e6, Experts: 128, Used: 8, ExpertFFN: 768},
			{Name: "qwen3-moe-1.6b", Layers: 12, Width: 1024, FFN: 3072, Heads: 16, KVHeads: 2, HeadDim: 128,
				Vocab: 151936, Context: 40960, Epsilon: 1e-6, RopeBase: 1e6, Experts: 128, Used: 8, ExpertFFN: 256},
		},
	})
}

// qwen3 is [llama] with a norm on each head, where Qwen2 has biases.
func qwen3(l *loader) {
	l.headNorms = true
	llama(l, kernels.RopeHalves)
}

func readQwen(c *Config) error {
	c.include(c.AttentionBias || c.Arch == "qwen2", qkvBiases...)
	if !c.UseWindow {
		c.Window = 0
	}
	return nil
}

func readQwenWindow(c *Config) error {
	var own struct {
		First int `json:"max_window_layers"` // the layers before it have no window
	}
	if err := c.decode(&own); err != nil {
		return err
	}
	return c.readWindow(own.First)
}

func readQwenExperts(c *Config) error {
	var own struct {
		Experts   int  `json:"num_experts"`
		Hidden    int  `json:"moe_intermediate_size"`
		Normalize bool `json:"norm_topk_prob"`
	}
	if err := c.decode(&own); err != nil {
		return err
	}
	if !own.Normalize {
		return errors.New("experts are supported only with norm_topk_prob true")
	}
	c.Experts = cmp.Or(c.Experts, own.Experts)
	c.Set("expert_feed_forward_length", own.Hidden)
	return cmp.Or(c.checkSizes(map[string]int{"moe_intermediate_size": own.Hidden}), readExperts(c))
}
