package cpu

import (
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/kernels"
)

// A library has the variants that may run, and remembers which of them a model has asked for.
type library struct {
	all  []*abi.Variant // those of the highest instruction set first
	used []*abi.Variant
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

// best is the variant of a kernel that has one for each instruction set, or nil if it has none.
func (l *library) best(k *kernels.Kernel) *abi.Variant {
	if all := l.find(k); len(all) > 0 {
		return l.use(all[:1])[0]
	}
	return nil
}
