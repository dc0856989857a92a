// Package model reads an architecture's sizes and weights from a GGUF file, and writes its forward pass as a graph.
// Each architecture is one file.
package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/graph"
)

// Model is a forward pass. Its matrices point into the file.
type Model struct {
	*graph.Graph
	Arch    string
	Vocab   int
	Context int  // the length that it was trained for
	Bounded bool // it has no position beyond Context

	Pooling Pooling // if it has one, the graph's result is each token's last state, not logits
	Encoder bool    // a text must be one run of one pass
}

// Pooling is how a text's embedding is made of its tokens' states. The values are GGUF's.
type Pooling int

// The kinds of pooling.
const (
	NoPooling Pooling = iota
	Mean
	First
	Last
)

var architectures = map[string]func(*loader){
	"llama":     func(l *loader) { llama(l, graph.RopeAdjacent) },
	"mistral3":  func(l *loader) { llama(l, graph.RopeAdjacent) },
	"qwen2":     func(l *loader) { llama(l, graph.RopeHalves) },
	"qwen3":     func(l *loader) { l.headNorms = true; llama(l, graph.RopeHalves) },
	"qwen3moe":  func(l *loader) { l.headNorms = true; llama(l, graph.RopeHalves) },
	"phi3":      func(l *loader) { l.joined = true; llama(l, graph.RopeHalves) },
	"qwen35":    qwen35,
	"qwen35moe": qwen35,
	"gemma3":    gemma3,
	"gemma4":    gemma4,
	"gpt-oss":   gptOSS,
	"gpt2":      gpt2,
	"bert":      bert,
}

// Check refuses a model whose metadata alone shows that it is not supported, so that its weights need not be fetched.
// The caller adds the file's name to the error.
func Check(meta gguf.Metadata) error {
	arch, _ := meta.Text("general.architecture")
	if _, ok := architectures[arch]; !ok {
		return fmt.Errorf("the architecture %q is not supported; these are: %s", arch, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	return nil
}

// Load checks every size and tensor that the file's architecture needs. It reads no matrix's data.
// Some models choose their RoPE by the context that they will have; 0 is their own.
func Load(f *gguf.File, context int) (*Model, error) {
	if err := Check(f.Meta); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	arch, _ := f.Meta.Text("general.architecture")
	l := &loader{Model: &Model{Graph: &graph.Graph{}, Arch: arch}, file: f, used: map[string]bool{}, named: map[string]gguf.Tensor{}}
	for _, t := range f.Tensors {
		l.named[t.Name] = t
	}
	if l.readSizes(); l.err == nil {
		l.longest = cmp.Or(context, l.Context)
		architectures[arch](l)
	}
	if causal, given := f.Meta.Bool(arch + ".attention.causal"); given && causal == l.Encoder {
		l.failf("%s.attention.causal is %t, and for this architecture only %t is supported", arch, causal, !causal)
	}
	// A tensor that nothing reads changes the model in some way that we would silently leave out.
	for _, t := range f.Tensors {
		if !l.used[t.Name] {
			l.failf("tensor %q has no place in the %s architecture as Crown knows it", t.Name, arch)
		}
	}
	if l.err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, l.err)
	}
	return l.Model, nil
}
