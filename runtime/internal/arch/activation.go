package arch

import "github.com/crown/crown/ir/kernels"

// activations has the op for each of transformers' names for an activation, in one kind of feed-forward network.
type activations map[string]*kernels.Kernel

// The activations of a network without a gate, and of one with it. transformers has five names for GELU's tanh form.
var (
	plainActivations = activations{
		"gelu": kernels.BiasErfGELU, "gelu_python": kernels.BiasErfGELU,
		"gelu_new": kernels.BiasGELU, "gelu_pytorch_tanh": kernels.BiasGELU, "gelu_python_tanh": kernels.BiasGELU,
		"gelu_fast": kernels.BiasGELU, "gelu_accurate": kernels.BiasGELU,
	}
	gatedActivations = activations{
		"silu": kernels.SwiGLU, "swish": kernels.SwiGLU,
		"gelu": kernels.ErfGeGLU, "gelu_python": kernels.ErfGeGLU,
		"gelu_new": kernels.GeGLU, "gelu_pytorch_tanh": kernels.GeGLU, "gelu_python_tanh": kernels.GeGLU,
		"gelu_fast": kernels.GeGLU, "gelu_accurate": kernels.GeGLU,
	}
)

// activation is the one that the file names, or else the architecture's usual one.
func (l *loader) activation(known activations, usual string) *kernels.Kernel {
	name := get(l, l.Arch+".hidden_activation", usual)
	if known[name] == nil {
		l.failf("%s.hidden_activation is %.40q, which is not supported; these are: %s", l.Arch, name, listKeys(known))
		return known[usual]
	}
	return known[name]
}
