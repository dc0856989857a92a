package synth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
)

// A Shape is a model's architecture and sizes.
type Shape struct {
	Name, Arch string

	Layers, Width, FFN      int
	Heads, KVHeads, HeadDim int
	Vocab, Context          int

	Tied     bool    // the token embedding is also the output matrix
	Epsilon  float32 // of the norms
	RopeBase float32
	Rotated  int // of a head's channels; 0 is all

	// Llama 3's RoPE scaling: waves longer than RopeContext are slowed by RopeFactor. Zero means none.
	RopeFactor  float32
	RopeContext int

	Experts, Used, ExpertFFN int
	Window, Period           int // all layers but the last of each period have a window, or are recurrent; with no period, all have a window

	WindowDim, SharedLayers, LayerInput int // Gemma 4's
	DeltaHeads, DeltaKeyHeads, DeltaDim int // Qwen3.5's

	Keys  map[string]any       // more of the architecture's
	Types map[string]gguf.Type // by name: of tensors that do not follow the mix
}

// fullSize has the shapes of published models, but for the last two. One is a quarter of Qwen3-30B-A3B's layers, and the other
// has its experts, at widths that make it about a gigabyte in Q4_K_M.
var fullSize = []Shape{
	{Name: "llama-3.2-1b", Arch: "llama", Layers: 16, Width: 2048, FFN: 8192, Heads: 32, KVHeads: 8, HeadDim: 64,
		Vocab: 128256, Context: 131072, Tied: true, Epsilon: 1e-5, RopeBase: 5e5, RopeFactor: 32, RopeContext: 8192},
	{Name: "qwen3-0.6b", Arch: "qwen3", Layers: 28, Width: 1024, FFN: 3072, Heads: 16, KVHeads: 8, HeadDim: 128,
		Vocab: 151936, Context: 40960, Tied: true, Epsilon: 1e-6, RopeBase: 1e6},
	{Name: "smollm2-135m", Arch: "llama", Layers: 30, Width: 576, FFN: 1536, Heads: 9, KVHeads: 3, HeadDim: 64,
		Vocab: 49152, Context: 8192, Tied: true, Epsilon: 1e-5, RopeBase: 1e5},
	{Name: "qwen2.5-0.5b", Arch: "qwen2", Layers: 24, Width: 896, FFN: 4864, Heads: 14, KVHeads: 2, HeadDim: 64,
		Vocab: 151936, Context: 32768, Tied: true, Epsilon: 1e-6, RopeBase: 1e6},
	{Name: "gpt2", Arch: "gpt2", Layers: 12, Width: 768, FFN: 3072, Heads: 12, KVHeads: 12, HeadDim: 64,
		Vocab: 50257, Context: 1024, Tied: true, Epsilon: 1e-5},
	{Name: "qwen3.5-2b", Arch: "qwen35", Layers: 24, Width: 2048, FFN: 6144, Heads: 8, KVHeads: 2, HeadDim: 256, Rotated: 64,
		Vocab: 248320, Context: 262144, Tied: true, Epsilon: 1e-6, RopeBase: 1e7, Period: 4, DeltaHeads: 16, DeltaKeyHeads: 16, DeltaDim: 128},
	{Name: "qwen3-moe-8b", Arch: "qwen3moe", Layers: 12, Width: 2048, FFN: 6144, Heads: 32, KVHeads: 4, HeadDim: 128,
		Vocab: 151936, Context: 40960, Epsilon: 1e-6, RopeBase: 1e6, Experts: 128, Used: 8, ExpertFFN: 768},
	{Name: "qwen3-moe-1.6b", Arch: "qwen3moe", Layers: 12, Width: 1024, FFN: 3072, Heads: 16, KVHeads: 2, HeadDim: 128,
		Vocab: 151936, Context: 40960, Epsilon: 1e-6, RopeBase: 1e6, Experts: 128, Used: 8, ExpertFFN: 256},
}

// TinyNames are what [Tiny] takes: each architecture, and two more for those that come with and without experts.
var TinyNames = []string{
	"llama", "qwen2", "qwen3", "gpt2", "mixtral", "mistral3", "phi3", "qwen3moe", "qwen35", "qwen35moe", "gemma3", "gemma4", "gemma4moe", "gpt-oss", "bert",
}

// Lookup returns the full-size shape with the given name, or with "tiny-" before it that of [Tiny], in any letter case.
func Lookup(name string) (Shape, error) {
	if tiny, ok := strings.CutPrefix(strings.ToLower(name), "tiny-"); ok && slices.Contains(TinyNames, tiny) {
		return Tiny(tiny), nil
	}
	var names []string
	for _, s := range fullSize {
		if strings.EqualFold(s.Name, name) {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Shape{}, fmt.Errorf("unknown model shape %q: use one of %s, or tiny- and one of %s",
		name, strings.Join(names, ", "), strings.Join(TinyNames, ", "))
}

// Tiny returns a shape for tests, of as few layers as show all that its architecture has. Its vocabulary fills no whole
// number of vector registers. Between them the shapes cover tied and separate outputs, each kind of RoPE scaling, and heads
// that do not add up to the width.
func Tiny(name string) Shape {
	s := Shape{Name: "tiny-" + name, Arch: name, Layers: 2, Width: 256, FFN: 512, Heads: 4, KVHeads: 2, HeadDim: 64,
		Vocab: 301, Context: 512, Epsilon: 1e-5, RopeBase: 1e4}
	yarn := map[string]any{"rope.scaling.type": "yarn", "rope.scaling.factor": float32(4), "rope.scaling.original_context_length": uint32(128)}
	if name == "mixtral" || name == "gpt-oss" || strings.HasSuffix(name, "moe") {
		s.Experts, s.Used, s.ExpertFFN = 6, 2, 256
	}
	switch name {
	case "llama":
		s.RopeFactor, s.RopeContext = 8, 64
	case "qwen2":
		s.KVHeads = 1
	case "qwen3":
		s.HeadDim, s.Tied = 128, true
	case "gpt2", "bert":
		s.KVHeads, s.Tied, s.RopeBase = s.Heads, true, 0
	case "mixtral":
		s.Arch, s.FFN, s.Experts = "llama", s.ExpertFFN, 8
	case "mistral3":
		s.Keys, yarn["rope.scaling.yarn_log_multiplier"], yarn["attention.temperature_scale"] = yarn, float32(0.5), float32(0.3)
		yarn["rope.scaling.yarn_beta_fast"] = float32(8)
	case "phi3":
		s.Name = "tiny-phi" // llama.cpp wants Phi-3's own vocabulary of a model with that name
		s.Heads, s.KVHeads, s.HeadDim, s.Rotated = 2, 1, 128, 96
		s.Window = 40
		s.Keys = map[string]any{"rope.scaling.original_context_length": uint32(128), "rope.scaling.attn_factor": float32(1.2)}
	case "qwen3moe":
		s.Used, s.Keys = 3, yarn
	case "qwen35", "qwen35moe":
		s.Heads, s.KVHeads, s.HeadDim, s.Rotated, s.Tied = 2, 1, 128, 64, true
		s.Layers, s.Period, s.DeltaHeads, s.DeltaKeyHeads, s.DeltaDim = 3, 2, 4, 2, 64
		if s.Experts > 0 {
			s.Layers, s.DeltaHeads, s.DeltaKeyHeads, s.DeltaDim = 2, 8, 8, 32
		}
	case "gemma3":
		s.Window, s.Period, s.Tied, s.RopeBase = 40, 2, true, 1e6
		s.Keys = map[string]any{"rope.scaling.type": "linear", "rope.scaling.factor": float32(8)}
	case "gemma4", "gemma4moe":
		s.Arch, s.Window, s.Period, s.Tied, s.RopeBase, s.FFN = "gemma4", 40, 2, true, 1e6, 256
		s.Heads, s.KVHeads, s.HeadDim, s.WindowDim, s.Keys = 2, 1, 512, 128, map[string]any{"final_logit_softcapping": float32(3)}
		if s.Experts == 0 {
			s.Layers, s.SharedLayers, s.LayerInput, s.HeadDim, s.WindowDim = 4, 2, 64, 128, 64
		}
	case "gpt-oss":
		s.Window, s.Period, s.Keys = 40, 2, yarn
	}
	return s
}

// local reports whether a layer has a window, or is recurrent.
func (s Shape) local(layer int) bool { return s.Period > 0 && (layer+1)%s.Period != 0 }

func (s Shape) rotated() int { return cmp.Or(s.Rotated, s.HeadDim) }

func (s Shape) check() error {
	switch {
	case !slices.Contains(TinyNames, s.Arch):
		return fmt.Errorf("shape %s: unknown architecture %q: use one of %s", s.Name, s.Arch, strings.Join(TinyNames, ", "))
	case min(s.Layers, s.Width, s.FFN, s.Heads, s.KVHeads, s.HeadDim, s.Context) < 1:
		return fmt.Errorf("shape %s: every size must be positive", s.Name)
	case s.Vocab < firstPiece:
		return fmt.Errorf("shape %s: a vocabulary of %d has no room for the %d control and byte tokens", s.Name, s.Vocab, firstPiece)
	}
	return nil
}
