package runtime_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/tokenizer"
)

// These tests are for where llama.cpp is no reference, because it departs from the code of a model's publisher.

// keyed is a tiny shape with more keys. All its experts are used, so that no near-tie among them moves a logit.
func keyed(name string, keys map[string]any) synth.Shape {
	s := synth.Tiny(name)
	all := map[string]any{}
	maps.Copy(all, s.Keys)
	maps.Copy(all, keys)
	s.Keys, s.RopeFactors = all, nil
	if name == "phi3" { // so that its window is the keys' to give
		s.Window = 0
	}
	if s.Experts > 0 {
		s.Experts = s.Used
	}
	return s
}

// checkLogits feeds tokens a few at a time, so that a window's ring goes round.
func checkLogits(t *testing.T, shape synth.Shape, o runtime.Options, length int, meaning func(*plainModel)) *runtime.Model {
	t.Helper()
	path, tokens := writeModel(t, shape, "F32"), randomTokens(1, length)
	plain := newPlainModel(t, shape, path)
	meaning(plain)
	o.MicroBatch = 16
	m := openModel(t, path, o)
	// The logits are of size 1, and our only error of note is the f16 cache's rounding, of up to 2^-11.
	d := distance(allLogits(t, m, tokens, 21), plain.logits(tokens))
	if t.Logf("the distance is %.2g", d); !(d < 1e-3) {
		t.Error("want under 1e-3")
	}
	return m
}

func shortRoPE(m *plainModel) {
	m.divideBy("rope_factors_short.weight")
	m.gain = 1.2
}

func TestSlidingWindows(t *testing.T) {
	const window, pattern = "attention.sliding_window", "attention.sliding_window_pattern"
	for _, c := range []struct {
		name, arch string
		keys       map[string]any
		want       []int
	}{
		{"Mistral", "llama", map[string]any{window: uint32(20)}, []int{20, 20}},
		{"Phi-3", "phi3", map[string]any{window: uint32(31)}, []int{31, 31}},
		{"Phi-3.5, whose window is longer than its context", "phi3", map[string]any{window: uint32(262144)}, []int{0, 0}},
		{"Phi-4, which has none", "phi3", map[string]any{window: uint32(0)}, []int{0, 0}},
		{"Qwen2's later layers", "qwen2", map[string]any{window: uint32(20), pattern: []bool{false, true}}, []int{0, 20}},
	} {
		t.Run(c.name, func(t *testing.T) {
			checkLogits(t, keyed(c.arch, c.keys), runtime.Options{}, 120, func(m *plainModel) {
				m.windows = c.want
				if c.arch == "phi3" {
					shortRoPE(m)
				}
			})
		})
	}
}

func TestYaRN(t *testing.T) {
	yarn := func(gain float64) synth.Shape {
		s := keyed("qwen2", synth.Tiny("gpt-oss").Keys)
		s.Keys["rope.scaling.yarn_attn_factor"] = float32(gain)
		return s
	}
	t.Run("gpt-oss does not round its ramp", func(t *testing.T) {
		checkLogits(t, keyed("gpt-oss", nil), runtime.Options{}, 120, func(m *plainModel) {
			m.yarn(false)
			m.windows[0] = 40
		})
	})
	t.Run("attention_factor is the gain", func(t *testing.T) {
		checkLogits(t, yarn(1.3), runtime.Options{}, 60, func(m *plainModel) {
			m.yarn(true)
			m.gain = 1.3
		})
	})
	t.Run("attn_factor is not", func(t *testing.T) {
		checkLogits(t, yarn(1/(1+0.1*math.Log(4))), runtime.Options{}, 60, func(m *plainModel) { m.yarn(true) })
	})
}

func TestLongRoPEHasItsShortFactorsUnlessALongContextIsAskedFor(t *testing.T) {
	for name, o := range map[string]runtime.Options{"by default": {}, "in a server": {MaxContext: 256}, "at the original length": {Context: 128}} {
		t.Run(name, func(t *testing.T) {
			if m := checkLogits(t, keyed("phi3", nil), o, 60, shortRoPE); m.Context() != 128 {
				t.Errorf("the context is %d, want the original 128", m.Context())
			}
		})
	}
	checkLogits(t, keyed("phi3", nil), runtime.Options{Context: 256}, 140, func(m *plainModel) {
		m.divideBy("rope_factors_long.weight")
		m.gain = 1.2
	})
}

func TestAGatedNetworkHasTheActivationThatItsFileNames(t *testing.T) {
	for name, want := range map[string]func(float64) float64{"gelu": erfGELU, "gelu_pytorch_tanh": tanhGELU} {
		shape := keyed("llama", map[string]any{"hidden_activation": name})
		checkLogits(t, shape, runtime.Options{}, 20, func(m *plainModel) { m.activation = want })
	}
}

// embeddingError is the distance between a text's embedding and the plain model's, both of length 1.
func embeddingError(t *testing.T, path string, plain *plainModel, pool func([][]float64) []float64) float64 {
	t.Helper()
	m, text := openModel(t, path, runtime.Options{MicroBatch: 16}), passage[:60]
	want := pool(plain.states(m.Tokenizer().Encode(text, tokenizer.Options{BOS: true})))
	length, squares := math.Sqrt(dot(want, want)), 0.0
	for i, x := range embed(t, m, text)[0] {
		squares += math.Pow(float64(x)-want[i]/length, 2)
	}
	t.Logf("the distance is %.2g", math.Sqrt(squares))
	return math.Sqrt(squares)
}

func firstState(states [][]float64) []float64 { return states[0] }

func TestBERTsGELUIsExactUnlessItsFileSaysOtherwise(t *testing.T) {
	// Attention's rounded cache would hide the difference between the two forms, which is about 1e-4 here.
	noAttention := func(f *gguf.File) {
		for _, name := range []string{"blk.0.attn_output.weight", "blk.1.attn_output.weight"} {
			tensor, _ := f.Tensor(name)
			clear(tensor.Data)
		}
	}
	for name, want := range map[string]func(float64) float64{"": erfGELU, "gelu_new": tanhGELU} {
		shape := keyed("bert", nil)
		if name != "" {
			shape.Keys["hidden_activation"] = name
		}
		path := writeModel(t, shape, "F32", noAttention, pooled("bert", 2))
		plain := newPlainModel(t, shape, path)
		plain.activation = want
		if d := embeddingError(t, path, plain, firstState); !(d < 5e-6) {
			t.Errorf("%q: want under 5e-6", name)
		}
	}
}

func TestPoolingAndCausality(t *testing.T) {
	pools := map[uint32]func([][]float64) []float64{
		1: func(states [][]float64) []float64 {
			sum := slices.Clone(states[0])
			for _, x := range states[1:] {
				addScaled(sum, 1, x)
			}
			return sum
		},
		2: firstState,
		3: func(states [][]float64) []float64 { return states[len(states)-1] },
	}
	for _, c := range []struct {
		arch   string
		causal bool
	}{{"bert", false}, {"qwen2", false}, {"qwen2", true}} {
		for pooling, pool := range pools {
			shape := keyed(c.arch, map[string]any{"attention.causal": c.causal})
			path := writeModel(t, shape, "F32", pooled(c.arch, pooling))
			plain := newPlainModel(t, shape, path)
			plain.ahead = !c.causal
			if c.arch == "bert" {
				plain.activation = erfGELU
			}
			if d := embeddingError(t, path, plain, pool); !(d < 1e-3) {
				t.Errorf("%+v with pooling %d: want under 1e-3", c, pooling)
			}
		}
	}
}
