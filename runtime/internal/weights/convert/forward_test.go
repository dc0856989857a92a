package convert

import (
	"fmt"
	"math"
	"slices"
)

// This file is the forward pass on a checkpoint's own tensors, in float64, with no knowledge of GGUF.

func (m *tiny) isGPT2() bool { return m.config["model_type"] == "gpt2" }

func (m *tiny) isGemma() bool { return m.config["model_type"] == "gemma3_text" }

// expertNames returns the name of a layer's experts, if it has any, and of their gate, up and down matrices.
func (m *tiny) expertNames() (block string, names [3]string) {
	switch m.config["model_type"] {
	case "mixtral":
		return "block_sparse_moe.", [3]string{"w1", "w3", "w2"}
	case "qwen3_moe":
		block = "mlp."
	}
	return block, [3]string{"gate_proj", "up_proj", "down_proj"}
}

func (m *tiny) row(name string, i int) []float64 {
	x := make([]float64, m.width)
	for j := range x {
		x[j] = float64(m.tensors[name+".weight"].values[i*m.width+j])
	}
	return x
}

func (m *tiny) biased(name string, y []float64) []float64 {
	for i, b := range m.tensors[name+".bias"].values {
		y[i] += float64(b)
	}
	return y
}

func (m *tiny) linear(name string, x []float64) []float64 {
	w := m.tensors[name+".weight"].values
	y := make([]float64, len(w)/len(x))
	rowStride, colStride := len(x), 1
	if m.isGPT2() && name != "transformer.wte" {
		rowStride, colStride = 1, len(y)
	}
	for r := range y {
		for c, v := range x {
			y[r] += float64(w[r*rowStride+c*colStride]) * v
		}
	}
	return m.biased(name, y)
}

func (m *tiny) norm(name string, x []float64) []float64 {
	var mean, variance float64
	for _, v := range x {
		if m.isGPT2() {
			mean += v / float64(len(x))
		}
	}
	for _, v := range x {
		variance += (v - mean) * (v - mean) / float64(len(x))
	}
	y := make([]float64, len(x))
	for i, v := range x {
		weight := float64(m.tensors[name+".weight"].values[i])
		if m.isGemma() {
			weight++
		}
		y[i] = (v - mean) / math.Sqrt(variance+1e-5) * weight
	}
	return m.biased(name, y)
}

// rotate applies the head norm, if the model has one, and then RoPE on the two halves of each head.
func (m *tiny) rotate(normName string, x []float64, position int, frequency func(float64) float64) []float64 {
	half := m.headDim / 2
	for head := range slices.Chunk(x, m.headDim) {
		if _, ok := m.tensors[normName+".weight"]; ok {
			copy(head, m.norm(normName, head))
		}
		for i := range half {
			sin, cos := math.Sincos(float64(position) * frequency(float64(i)/float64(half)))
			sin, cos = sin*m.boost, cos*m.boost
			head[i], head[half+i] = head[i]*cos-head[half+i]*sin, head[half+i]*cos+head[i]*sin
		}
	}
	return x
}

func (m *tiny) attend(q []float64, keys, values [][]float64) []float64 {
	out := make([]float64, len(q))
	for h := range tinyHeads {
		at, kvAt := h*m.headDim, h/(len(q)/len(keys[0]))*m.headDim
		weights, total := make([]float64, len(keys)), 0.0
		for p, k := range keys {
			var dot float64
			for i := range m.headDim {
				dot += q[at+i] * k[kvAt+i]
			}
			weights[p] = math.Exp(dot / math.Sqrt(float64(m.headDim)))
			total += weights[p]
		}
		for p, v := range values {
			for i := range m.headDim {
				out[at+i] += weights[p] / total * v[kvAt+i]
			}
		}
	}
	return out
}

func addTo(x, y []float64) []float64 {
	for i := range x {
		x[i] += y[i]
	}
	return x
}

func silu(x float64) float64 { return x / (1 + math.Exp(-x)) }

func gelu(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) }

func (m *tiny) gated(prefix string, activation func(float64) float64, x []float64) []float64 {
	_, names := m.expertNames()
	up := m.linear(prefix+names[1], x)
	for j, g := range m.linear(prefix+names[0], x) {
		up[j] *= activation(g)
	}
	return m.linear(prefix+names[2], up)
}

// feedForward mixes the two best experts, where the layer has any.
func (m *tiny) feedForward(layer string, x []float64) []float64 {
	block, _ := m.expertNames()
	if block == "" {
		return m.gated(layer+"mlp.", silu, x)
	}
	scores, out := m.linear(layer+block+"gate", x), make([]float64, len(x))
	best := slices.Sorted(slices.Values(scores))[tinyExperts-2:]
	for _, score := range best {
		for j, y := range m.gated(fmt.Sprintf("%s%sexperts.%d.", layer, block, slices.Index(scores, score)), silu, x) {
			out[j] += y * math.Exp(score) / (math.Exp(best[0]) + math.Exp(best[1]))
		}
	}
	return out
}

// logits returns those of the last token. frequency maps a pair's place in its head, from 0 to 1, to radians per token.
func (m *tiny) logits(tokens []int32, frequency func(float64) float64) []float64 {
	if m.isGPT2() {
		return m.gpt2Logits(tokens)
	} else if m.isGemma() {
		return m.gemmaLogits(tokens, frequency)
	}
	var keys, values [tinyLayers][][]float64
	var x []float64
	for position, token := range tokens {
		x = m.row("model.embed_tokens", int(token))
		for i := range tinyLayers {
			layer := fmt.Sprintf("model.layers.%d.", i)
			attn := layer + "self_attn."
			h := m.norm(layer+"input_layernorm", x)
			q := m.rotate(attn+"q_norm", m.linear(attn+"q_proj", h), position, frequency)
			keys[i] = append(keys[i], m.rotate(attn+"k_norm", m.linear(attn+"k_proj", h), position, frequency))
			values[i] = append(values[i], m.linear(attn+"v_proj", h))
			first := 0
			if m.windows[i] > 0 {
				first = max(0, position+1-m.windows[i])
			}
			addTo(x, m.linear(attn+"o_proj", m.attend(q, keys[i][first:], values[i][first:])))
			addTo(x, m.feedForward(layer, m.norm(layer+"post_attention_layernorm", x)))
		}
	}
	if _, ok := m.tensors["lm_head.weight"]; ok {
		return m.linear("lm_head", m.norm("model.norm", x))
	}
	return m.linear("model.embed_tokens", m.norm("model.norm", x))
}

// gemmaLogits takes the frequencies of the global layers.
func (m *tiny) gemmaLogits(tokens []int32, global func(float64) float64) []float64 {
	keys, values := make([][][]float64, m.layers), make([][][]float64, m.layers)
	var x []float64
	for position, token := range tokens {
		x = m.row("model.embed_tokens", int(token))
		for j := range x {
			x[j] *= math.Sqrt(float64(m.width))
		}
		for i := range m.layers {
			frequency, first := global, 0
			if (i+1)%m.config["sliding_window_pattern"].(int) != 0 {
				frequency = plainRope(m.config["rope_local_base_freq"].(float64))
				first = max(0, position+1-m.config["sliding_window"].(int))
			}
			layer := fmt.Sprintf("model.layers.%d.", i)
			attn := layer + "self_attn."
			h := m.norm(layer+"input_layernorm", x)
			q := m.rotate(attn+"q_norm", m.linear(attn+"q_proj", h), position, frequency)
			keys[i] = append(keys[i], m.rotate(attn+"k_norm", m.linear(attn+"k_proj", h), position, frequency))
			values[i] = append(values[i], m.linear(attn+"v_proj", h))
			h = m.linear(attn+"o_proj", m.attend(q, keys[i][first:], values[i][first:]))
			addTo(x, m.norm(layer+"post_attention_layernorm", h))
			h = m.gated(layer+"mlp.", gelu, m.norm(layer+"pre_feedforward_layernorm", x))
			addTo(x, m.norm(layer+"post_feedforward_layernorm", h))
		}
	}
	logits := m.linear("model.embed_tokens", m.norm("model.norm", x))
	if limit, ok := m.config["final_logit_softcapping"].(float64); ok {
		for j := range logits {
			logits[j] = limit * math.Tanh(logits[j]/limit)
		}
	}
	return logits
}

func (m *tiny) gpt2Logits(tokens []int32) []float64 {
	var keys, values [tinyLayers][][]float64
	var x []float64
	for position, token := range tokens {
		x = addTo(m.row("transformer.wte", int(token)), m.row("transformer.wpe", position))
		for i := range tinyLayers {
			layer := fmt.Sprintf("transformer.h.%d.", i)
			qkv := m.linear(layer+"attn.c_attn", m.norm(layer+"ln_1", x))
			keys[i], values[i] = append(keys[i], qkv[m.width:2*m.width]), append(values[i], qkv[2*m.width:])
			addTo(x, m.linear(layer+"attn.c_proj", m.attend(qkv[:m.width], keys[i], values[i])))
			up := m.linear(layer+"mlp.c_fc", m.norm(layer+"ln_2", x))
			for j, u := range up {
				up[j] = gelu(u)
			}
			addTo(x, m.linear(layer+"mlp.c_proj", up))
		}
	}
	return m.linear("transformer.wte", m.norm("transformer.ln_f", x))
}
