package runtime_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// A plainModel is a forward pass in float64 on an F32 file's tensors, with the formulas of the publishers' code. It reads
// none of the file's keys: a test states what they should mean.
type plainModel struct {
	synth.Shape
	tensors map[string][]float64

	windows     []int     // for each layer; 0 is none
	ahead       bool      // a token sees the later ones
	frequencies []float64 // radians a token, for each pair
	gain        float64   // of RoPE
	activation  func(float64) float64
}

func newPlainModel(t *testing.T, shape synth.Shape, path string) *plainModel {
	f, err := gguf.Open(path)
	must(t, err)
	m := &plainModel{Shape: shape, tensors: map[string][]float64{}, windows: make([]int, shape.Layers), gain: 1, activation: silu}
	for _, tensor := range f.Tensors {
		for word := range slices.Chunk(tensor.Data, 4) {
			m.tensors[tensor.Name] = append(m.tensors[tensor.Name], float64(math.Float32frombits(binary.LittleEndian.Uint32(word))))
		}
	}
	must(t, f.Close())
	pairs := shape.HeadDim / 2
	if shape.Rotated > 0 {
		pairs = shape.Rotated / 2
	}
	for i := range pairs {
		m.frequencies = append(m.frequencies, math.Pow(float64(shape.RopeBase), -float64(i)/float64(pairs)))
	}
	return m
}

func silu(x float64) float64 { return x / (1 + math.Exp(-x)) }

func erfGELU(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }

func tanhGELU(x float64) float64 {
	return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x)))
}

// divideBy slows each pair by a tensor's factor for it.
func (m *plainModel) divideBy(name string) {
	for i, factor := range m.tensors[name] {
		m.frequencies[i] /= factor
	}
}

// yarn stretches a context of 128 by 4.
func (m *plainModel) yarn(truncate bool) {
	const original, factor = 128, 4
	pairThatTurns := func(turns float64) float64 {
		return float64(m.HeadDim) * math.Log(original/(turns*2*math.Pi)) / (2 * math.Log(float64(m.RopeBase)))
	}
	low, high := pairThatTurns(32), pairThatTurns(1)
	if truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	low = max(low, 0)
	for i, f := range m.frequencies {
		ramp := min(max((float64(i)-low)/(high-low), 0), 1)
		m.frequencies[i] = f/factor*ramp + f*(1-ramp)
	}
	m.gain = 1 + 0.1*math.Log(factor)
}

func dot(a, b []float64) (sum float64) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// addScaled is y += scale × x.
func addScaled(y []float64, scale float64, x []float64) []float64 {
	for i, v := range x {
		y[i] += scale * v
	}
	return y
}

func (m *plainModel) row(name string, i int) []float64 {
	return slices.Clone(m.tensors[name+".weight"][i*m.Width:][:m.Width])
}

// linear applies the rows of every expert, if the tensor has any.
func (m *plainModel) linear(name string, x []float64) (y []float64) {
	for row := range slices.Chunk(m.tensors[name+".weight"], len(x)) {
		y = append(y, dot(row, x))
	}
	return addScaled(y, 1, m.tensors[name+".bias"])
}

// norm is a layer norm if it has a bias, and else an RMS norm.
func (m *plainModel) norm(name string, x []float64) []float64 {
	ones, n, bias := slices.Repeat([]float64{1}, len(x)), float64(len(x)), m.tensors[name+".bias"]
	y := slices.Clone(x)
	if bias != nil {
		addScaled(y, -dot(x, ones)/n, ones)
	}
	deviation := math.Sqrt(dot(y, y)/n + float64(m.Epsilon))
	for i, gain := range m.tensors[name+".weight"] {
		y[i] *= gain / deviation
	}
	return addScaled(y, 1, bias)
}

func (m *plainModel) rotate(x []float64, position int) {
	for head := range slices.Chunk(x, m.HeadDim) {
		for i, frequency := range m.frequencies {
			a, b := i, i+len(m.frequencies)
			if m.Arch == "llama" {
				a, b = 2*i, 2*i+1
			}
			sin, cos := math.Sincos(float64(position) * frequency)
			head[a], head[b] = m.gain*(head[a]*cos-head[b]*sin), m.gain*(head[b]*cos+head[a]*sin)
		}
	}
}

// attention returns what a layer adds to each token.
func (m *plainModel) attention(layer int, xs [][]float64) (out [][]float64) {
	prefix, dim := fmt.Sprintf("blk.%d.attn_", layer), m.HeadDim
	var all [][]float64 // each token's queries, keys and values
	for position, x := range xs {
		qkv := slices.Concat(m.linear(prefix+"qkv", x), m.linear(prefix+"q", x), m.linear(prefix+"k", x), m.linear(prefix+"v", x))
		if m.RopeBase > 0 {
			m.rotate(qkv[:(m.Heads+m.KVHeads)*dim], position)
		}
		all = append(all, qkv)
	}
	for position, own := range all {
		var heads []float64
		for h := range m.Heads {
			key := (m.Heads + h/(m.Heads/m.KVHeads)) * dim
			total, sum := 0.0, make([]float64, dim)
			if sinks := m.tensors[prefix+"sinks.weight"]; sinks != nil {
				total = math.Exp(sinks[h])
			}
			for p, other := range all {
				if window := m.windows[layer]; p > position && !m.ahead || window > 0 && p <= position-window {
					continue
				}
				weight := math.Exp(dot(own[h*dim:][:dim], other[key:]) / math.Sqrt(float64(dim)))
				total += weight
				addScaled(sum, weight, other[key+m.KVHeads*dim:][:dim])
			}
			heads = append(heads, addScaled(make([]float64, dim), 1/total, sum)...)
		}
		out = append(out, m.linear(prefix+"output", heads))
	}
	return out
}

func (m *plainModel) feedForward(prefix string, x []float64) []float64 {
	hidden := slices.Concat(m.linear(prefix+"ffn_gate", x), m.linear(prefix+"ffn_up", x))
	for i := range m.FFN {
		hidden[i] = m.activation(hidden[i])
		if len(hidden) > m.FFN {
			hidden[i] *= hidden[m.FFN+i]
		}
	}
	return m.linear(prefix+"ffn_down", hidden[:m.FFN])
}

// experts are gpt-oss's, of which each token uses all.
func (m *plainModel) experts(prefix string, x []float64) []float64 {
	gate, up := m.linear(prefix+"ffn_gate_exps", x), m.linear(prefix+"ffn_up_exps", x)
	for i, g := range gate {
		g = min(g, 7)
		up[i] = (min(max(up[i], -7), 7) + 1) * g / (1 + math.Exp(-1.702*g))
	}
	total, sum := 0.0, make([]float64, m.Width)
	for e, score := range m.linear(prefix+"ffn_gate_inp", x) {
		total += math.Exp(score)
		addScaled(sum, math.Exp(score), m.linear(prefix+"ffn_down_exps", up[e*m.ExpertFFN:][:m.ExpertFFN])[e*m.Width:][:m.Width])
	}
	return addScaled(make([]float64, m.Width), 1/total, sum)
}

// states are each token's last.
func (m *plainModel) states(tokens []int32) (xs [][]float64) {
	if m.Arch == "bert" {
		return m.bertStates(tokens)
	}
	for _, token := range tokens {
		xs = append(xs, m.row("token_embd", int(token)))
	}
	normed := func(name string) (ys [][]float64) {
		for _, x := range xs {
			ys = append(ys, m.norm(name, x))
		}
		return ys
	}
	for layer := range m.Layers {
		prefix := fmt.Sprintf("blk.%d.", layer)
		for i, y := range m.attention(layer, normed(prefix+"attn_norm")) {
			x := addScaled(xs[i], 1, y)
			if m.Experts > 0 {
				addScaled(x, 1, m.experts(prefix, m.norm(prefix+"post_attention_norm", x)))
			} else {
				addScaled(x, 1, m.feedForward(prefix, m.norm(prefix+"ffn_norm", x)))
			}
		}
	}
	return normed("output_norm")
}

func (m *plainModel) bertStates(tokens []int32) (xs [][]float64) {
	for position, token := range tokens {
		x := addScaled(m.row("token_embd", int(token)), 1, m.row("position_embd", position))
		xs = append(xs, m.norm("token_embd_norm", addScaled(x, 1, m.row("token_types", 0))))
	}
	for layer := range m.Layers {
		prefix := fmt.Sprintf("blk.%d.", layer)
		for i, y := range m.attention(layer, xs) {
			x := m.norm(prefix+"attn_output_norm", addScaled(y, 1, xs[i]))
			xs[i] = m.norm(prefix+"layer_output_norm", addScaled(m.feedForward(prefix, x), 1, x))
		}
	}
	return xs
}

func (m *plainModel) logits(tokens []int32) (rows [][]float32) {
	for _, x := range m.states(tokens) {
		var row []float32
		for _, logit := range m.linear("output", x) {
			row = append(row, float32(logit))
		}
		rows = append(rows, row)
	}
	return rows
}
