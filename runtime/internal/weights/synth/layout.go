package synth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
)

const ropeFactorsName = "rope_freqs.weight"

func (s Shape) layerNorms() bool { return s.Arch == "gpt2" || s.Arch == "bert" }

// A layout lists a model's tensors, without their types and data.
type layout struct {
	Shape
	prefix string
	list   []gguf.Tensor
}

func (l *layout) add(name string, dims ...int) {
	l.list = append(l.list, gguf.Tensor{Name: l.prefix + name, Dims: dims})
}

// weight adds a matrix or a norm, and for a biased one a value for each output.
func (l *layout) weight(name string, biased bool, dims ...int) {
	if l.add(name+".weight", dims...); biased {
		l.add(name+".bias", dims[min(1, len(dims)-1):]...)
	}
}

func (l *layout) norms(names ...string) {
	for _, name := range names {
		l.weight(name, l.layerNorms(), l.Width)
	}
}

func (l *layout) is(architectures ...string) bool { return slices.Contains(architectures, l.Arch) }

func (s Shape) tensors() []gguf.Tensor {
	l := &layout{Shape: s}
	l.top()
	for i := range s.Layers {
		if l.prefix = fmt.Sprintf("blk.%d.", i); !l.is("bert") {
			l.norms("attn_norm")
		}
		if l.DeltaDim > 0 && l.local(i) {
			l.deltaNet()
		} else {
			l.attention(i)
		}
		l.feedForward()
	}
	if l.prefix = ""; !l.is("bert") {
		l.norms("output_norm")
	}
	if !s.Tied {
		l.weight("output", false, s.Width, s.Vocab)
	}
	return l.list
}

func (l *layout) top() {
	l.weight("token_embd", false, l.Width, l.Vocab)
	if l.layerNorms() {
		l.weight("position_embd", false, l.Width, l.Context)
	}
	if l.RopeFactor != 0 || l.is("gemma4") {
		l.add(ropeFactorsName, l.HeadDim/2)
	}
	switch {
	case l.is("bert"):
		l.weight("token_types", false, l.Width, 2)
		l.norms("token_embd_norm")
	case l.is("phi3"):
		l.add("rope_factors_long.weight", l.rotated()/2)
		l.add("rope_factors_short.weight", l.rotated()/2)
	case l.LayerInput > 0:
		l.weight("per_layer_token_embd", false, l.Layers*l.LayerInput, l.Vocab)
		l.weight("per_layer_model_proj", false, l.Width, l.Layers*l.LayerInput)
		l.weight("per_layer_proj_norm", false, l.LayerInput)
	}
}

func (l *layout) attention(layer int) {
	dim, biased := l.HeadDim, l.layerNorms() || l.is("gpt-oss")
	if l.local(layer) {
		dim = cmp.Or(l.WindowDim, dim)
	}
	q, kv, own := l.Heads*dim, l.KVHeads*dim, layer < l.Layers-l.SharedLayers
	if l.is("gpt2", "phi3") {
		l.weight("attn_qkv", biased, l.Width, q+2*kv)
	} else {
		gates, biased := min(l.DeltaDim, 1)*q, biased || l.is("qwen2")
		if l.weight("attn_q", biased, l.Width, q+gates); own {
			l.weight("attn_k", biased, l.Width, kv)
		}
		if keysServe := l.is("gemma4") && l.Experts > 0 && !l.local(layer); own && !keysServe {
			l.weight("attn_v", biased, l.Width, kv)
		}
	}
	if strings.HasPrefix(l.Arch, "qwen3") || l.is("gemma3", "gemma4") {
		if l.weight("attn_q_norm", false, dim); own {
			l.weight("attn_k_norm", false, dim)
		}
	}
	if l.weight("attn_output", biased, q, l.Width); l.is("gpt-oss") {
		l.weight("attn_sinks", false, l.Heads)
	}
}

func (l *layout) deltaNet() {
	values := l.DeltaHeads * l.DeltaDim
	all := 2*l.DeltaKeyHeads*l.DeltaDim + values
	l.weight("attn_qkv", false, l.Width, all)
	l.weight("attn_gate", false, l.Width, values)
	l.weight("ssm_conv1d", false, 4, all)
	l.weight("ssm_alpha", false, l.Width, l.DeltaHeads)
	l.weight("ssm_beta", false, l.Width, l.DeltaHeads)
	l.add("ssm_dt.bias", l.DeltaHeads)
	l.add("ssm_a", l.DeltaHeads)
	l.weight("ssm_norm", false, l.DeltaDim)
	l.weight("ssm_out", false, values, l.Width)
}

func (l *layout) feedForward() {
	switch {
	case l.is("bert"):
		l.norms("attn_output_norm", "layer_output_norm")
	case l.is("qwen35", "qwen35moe", "gpt-oss"):
		l.norms("post_attention_norm")
	case l.is("gemma3", "gemma4"):
		l.norms("post_attention_norm", "ffn_norm", "post_ffw_norm")
	default:
		l.norms("ffn_norm")
	}
	if l.Experts > 0 {
		l.experts()
	}
	if l.Experts == 0 || l.is("gemma4") {
		up := l.FFN
		if l.is("phi3") {
			up *= 2
		} else if !l.layerNorms() {
			l.weight("ffn_gate", false, l.Width, l.FFN)
		}
		l.weight("ffn_up", l.layerNorms(), l.Width, up)
		l.weight("ffn_down", l.layerNorms(), l.FFN, l.Width)
	}
	if l.is("gemma4") {
		l.weight("layer_output_scale", false, 1)
	}
	if l.LayerInput > 0 {
		l.weight("inp_gate", false, l.Width, l.LayerInput)
		l.weight("proj", false, l.LayerInput, l.Width)
		l.norms("post_norm")
	}
}

func (l *layout) experts() {
	biased := l.is("gpt-oss")
	if l.weight("ffn_gate_inp", biased, l.Width, l.Experts); l.is("gemma4") {
		l.add("ffn_gate_inp.scale", l.Width)
		l.norms("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
		l.weight("ffn_gate_up_exps", false, l.Width, 2*l.ExpertFFN, l.Experts)
		l.add("ffn_down_exps.scale", l.Experts)
	} else {
		l.weight("ffn_gate_exps", biased, l.Width, l.ExpertFFN, l.Experts)
		l.weight("ffn_up_exps", biased, l.Width, l.ExpertFFN, l.Experts)
	}
	if l.weight("ffn_down_exps", biased, l.ExpertFFN, l.Width, l.Experts); l.is("qwen35moe") {
		l.weight("ffn_gate_inp_shexp", false, l.Width)
		l.weight("ffn_gate_shexp", false, l.Width, l.ExpertFFN)
		l.weight("ffn_up_shexp", false, l.Width, l.ExpertFFN)
		l.weight("ffn_down_shexp", false, l.ExpertFFN, l.Width)
	}
}
