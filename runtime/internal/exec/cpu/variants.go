package cpu

import (
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
)

// A library has the variants that may run, and remembers which of them a model has asked for.
type library struct {
	table *dispatch.Table
	all   []*abi.Variant // those of the highest instruction set first
	used  []*abi.Variant
	minor []*dispatch.Tunable // that are not [dispatch.Key.Major]
}

func (l *library) find(k *kernels.Kernel) []*abi.Variant {
	return slices.DeleteFunc(slices.Clone(l.all), func(v *abi.Variant) bool { return v.Kernel != k.Name || v.Format != k.Format })
}

func (l *library) use(variants []*abi.Variant) []*abi.Variant {
	for _, v := range variants {
		if !slices.Contains(l.used, v) {
			l.used = append(l.used, v)
		}
	}
	return variants
}

// tiles returns every variant of a kernel.
func (l *library) tiles(k *kernels.Kernel) []*abi.Variant { return l.use(l.find(k)) }

// only is the variant of a kernel that is never tuned.
func (l *library) only(k *kernels.Kernel) *abi.Variant { return l.use(l.find(k)[:1])[0] }

// tunable is that of a kernel that has no tile of tokens, or nil if the CPU does not have the kernel.
func (l *library) tunable(k *kernels.Kernel) *dispatch.Tunable {
	return l.need(l.table.Tunable(dispatch.Key{Kernel: k.Name, Format: k.Format, Class: abi.Any}))
}

// need notes that the model runs a tunable.
func (l *library) need(t *dispatch.Tunable) *dispatch.Tunable {
	if t != nil && !t.Major() && !slices.Contains(l.minor, t) {
		l.minor = append(l.minor, t)
		l.use([]*abi.Variant{t.Default})
	}
	return t
}
