package arch

import (
	"maps"

	"github.com/crown/crown/ir/kernels"
)

// activations has the op for each of transformers' names for an activation, in one kind of feed-forward network.
type activations map[string]*kernels.Kernel

// The activations of a network without a gate, and of one with it. transformers has five names for GELU's tanh form.
var (
	plainActivations = activations{
		"gelu": kernels.ErfGELU, "gelu_python": kernels.ErfGELU,
		"gelu_new": kernels.GELU, "gelu_pytorch_tanh": kernels.GELU, "gelu_python_tanh": kernels.GELU,
		"gelu_fast": kernels.GELU, "gelu_accurate": kernels.GELU,
	}
	gatedActivations = plainActivations.with(siluActivations)
	siluActivations  = activations{"silu": kernels.SiLU, "swish": kernels.SiLU}
)

func (a activations) with(more activations) activations {
	all := maps.Clone(a)
	maps.Copy(all, more)
	return all
}

// activation is the one that the file names, or else the architecture's usual one.
func (l *loader) activation(known activations, usual string) *kernels.Kernel {
	name := get(l, l.Arch+".hidden_activation", usual)
	if known[name] == nil {
		l.failf("%s.hidden_activation is %.40q, which is not supported; these are: %s", l.Arch, name, listKeys(known))
		return known[usual]
	}
	return known[name]
}
