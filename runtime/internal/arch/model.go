// Package arch reads an architecture's sizes and weights from a GGUF file, and writes its forward pass as a graph.
// Each architecture is one file.
package arch

import (
	"fmt"
	"strings"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/graph"
)

// Model is a forward pass. Its matrices point into the file.
type Model struct {
	*graph.Graph
	Arch    string
	Vocab   int
	Context int  // the length that it was trained for; see [Load]
	Bounded bool // it has no position beyond Context

	Pooling Pooling // if it has one, the graph's result is each token's last state, not logits
	Encoder bool    // a text must be one run of one pass
}

var architectures = map[string]func(*loader){
	"llama":     func(l *loader) { llama(l, kernels.RopeAdjacent) },
	"mistral3":  func(l *loader) { llama(l, kernels.RopeAdjacent) },
	"qwen2":     func(l *loader) { llama(l, kernels.RopeHalves) },
	"qwen3":     func(l *loader) { l.headNorms = true; llama(l, kernels.RopeHalves) },
	"qwen3moe":  func(l *loader) { l.headNorms = true; llama(l, kernels.RopeHalves) },
	"phi3":      func(l *loader) { l.joined = true; llama(l, kernels.RopeHalves) },
	"qwen35":    qwen35,
	"qwen35moe": qwen35,
	"gemma3":    gemma3,
	"gemma4":    gemma4,
	"gpt-oss":   gptOSS,
	"gpt2":      gpt2,
	"bert":      bert,
}

// Load checks every size and tensor that the file's architecture needs. It reads no matrix's data.
//
// The context is the one that the user asked for, or 0. With 0, the model's Context is no longer than its publisher's code
// takes a text unchanged: an embedder's limit, or the length up to which LongRoPE uses its short factors.
func Load(f *gguf.File, context int) (*Model, error) {
	if err := Check(f.Meta); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	arch, _ := f.Meta.Text("general.architecture")
	l := &loader{Model: &Model{Graph: &graph.Graph{}, Arch: arch}, file: f, wanted: context, used: map[string]bool{}, named: map[string]gguf.Tensor{}}
	for _, t := range f.Tensors {
		l.named[t.Name] = t
	}
	for _, t := range f.Tensors {
		if strings.HasPrefix(t.Name, "cls.") {
			l.failf("tensor %q is the head of a reranker or a classifier, and those are not supported", t.Name)
		}
	}
	l.readSizes()
	l.readTask()
	if l.err == nil {
		architectures[arch](l)
	}
	if context == 0 {
		l.Context = l.usual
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
