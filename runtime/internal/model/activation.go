package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/graph"
)

// Activations has the op for each of transformers' names for an activation, in one kind of feed-forward network.
type Activations map[string]graph.Kind

// The activations of a network without a gate, and of one with it. transformers has five names for GELU's tanh form.
var (
	Plain = Activations{
		"gelu": graph.BiasErfGELU, "gelu_python": graph.BiasErfGELU,
		"gelu_new": graph.BiasGELU, "gelu_pytorch_tanh": graph.BiasGELU, "gelu_python_tanh": graph.BiasGELU,
		"gelu_fast": graph.BiasGELU, "gelu_accurate": graph.BiasGELU,
	}
	Gated = Activations{
		"silu": graph.SwiGLU, "swish": graph.SwiGLU,
		"gelu_new": graph.GeGLU, "gelu_pytorch_tanh": graph.GeGLU, "gelu_python_tanh": graph.GeGLU,
		"gelu_fast": graph.GeGLU, "gelu_accurate": graph.GeGLU,
	}
)

// String lists the names.
func (a Activations) String() string { return strings.Join(slices.Sorted(maps.Keys(a)), ", ") }

// activation is the one that the file names, or else the architecture's usual one.
func (l *loader) activation(known Activations, usual string) graph.Kind {
	name := get(l, l.Arch+".hidden_activation", usual)
	if known[name] == "" {
		l.failf("%s.hidden_activation is %.40q, which is not supported; these are: %v", l.Arch, name, known)
		return known[usual]
	}
	return known[name]
}
