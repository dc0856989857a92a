package synth

import (
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

// metadata returns the keys that describe a model of this shape.
func (s Shape) metadata(m mix.Mix) gguf.Metadata {
	meta := vocabulary(s.Vocab)
	meta["general.architecture"] = s.Arch
	meta["general.name"] = s.Name + " (random weights)"
	meta["general.file_type"] = m.FileType()
	meta["general.quantization_version"] = uint32(2)

	set := func(key string, value any) { meta[s.Arch+"."+key] = value }
	sizes := func(all map[string]int) {
		for key, n := range all {
			if n > 0 {
				set(key, uint32(n))
			}
		}
	}
	for key, value := range s.Keys {
		set(key, value)
	}
	sizes(map[string]int{
		"block_count": s.Layers, "context_length": s.Context, "embedding_length": s.Width, "feed_forward_length": s.FFN, "attention.head_count": s.Heads,
	})
	if s.Arch == "bert" {
		meta["tokenizer.ggml.token_type_count"], meta["bert.attention.causal"], meta["bert.pooling_type"] = uint32(2), false, uint32(1)
	}
	if s.layerNorms() {
		set("attention.layer_norm_epsilon", s.Epsilon)
		return meta
	}
	set("attention.layer_norm_rms_epsilon", s.Epsilon)
	set("rope.freq_base", s.RopeBase)
	sizes(map[string]int{
		"attention.head_count_kv": s.KVHeads, "attention.key_length": s.HeadDim, "attention.value_length": s.HeadDim,
		"rope.dimension_count": s.rotated(), "attention.sliding_window": s.Window, "expert_count": s.Experts, "expert_used_count": s.Used,
	})
	if s.Arch != "llama" {
		sizes(map[string]int{"expert_feed_forward_length": s.ExpertFFN})
	}
	switch {
	case s.DeltaDim > 0:
		set("rope.dimension_sections", []int32{11, 11, 10, 0})
		sizes(map[string]int{
			"full_attention_interval": s.Period, "ssm.conv_kernel": 4, "ssm.state_size": s.DeltaDim, "ssm.group_count": s.DeltaKeyHeads,
			"ssm.time_step_rank": s.DeltaHeads, "ssm.inner_size": s.DeltaHeads * s.DeltaDim, "expert_shared_feed_forward_length": s.ExpertFFN,
		})
	case s.Arch == "gemma4":
		pattern := make([]bool, s.Layers)
		for i := range pattern {
			pattern[i] = s.local(i)
		}
		set("attention.sliding_window_pattern", pattern)
		set("embedding_length_per_layer_input", uint32(s.LayerInput))
		sizes(map[string]int{
			"attention.key_length_swa": s.WindowDim, "attention.value_length_swa": s.WindowDim, "rope.dimension_count_swa": s.WindowDim,
			"attention.shared_kv_layers": s.SharedLayers,
		})
	default:
		sizes(map[string]int{"attention.sliding_window_pattern": s.Period})
	}
	return meta
}
