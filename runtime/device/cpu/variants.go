package cpu

import (
	"context"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// shelf is the variants that may run, those of the highest instruction set first.
type shelf []*abi.Variant

func newShelf(ctx context.Context, g *graph.Graph, p graph.Placement) (s shelf, _ error) {
	all := kernelsgen.Variants()
	for _, isa := range slices.Backward(p.ISAs) {
		for i := range all {
			if all[i].ISA == isa {
				s = append(s, &all[i])
			}
		}
	}
	if p.Overrides == nil {
		return s, nil
	}
	return s, p.Overrides.Replace(ctx, s.usedBy(g))
}

// usedBy returns the variants that a graph may run: every tile, and of each other kernel the best.
func (s shelf) usedBy(g *graph.Graph) shelf {
	used := map[familyKey]bool{{"Argmax", ""}: true}
	for _, op := range g.Ops {
		used[familyKey{string(op.Kind), ""}] = true
		if op.Kind == graph.Attend {
			keys, values := op.Cache.Keys.Tag(), op.Cache.Values.Tag()
			used[familyKey{"Attend", ""}], used[familyKey{"Merge", ""}] = false, true
			used[familyKey{"StoreKeys", keys}], used[familyKey{"Attend", keys}] = true, true
			used[familyKey{"StoreValues", values}], used[familyKey{"Weigh", values}] = true, true
		}
		for _, m := range op.Matrices {
			if f := m.Format.Name; op.Kind == graph.Project || op.Kind == graph.ProjectChosen {
				used[familyKey{"MatMul", f}], used[familyKey{"MatMulUnpacked", f}], used[familyKey{"Unpack", f}] = true, true, true
				used[familyKey{"Quantize", m.Format.Activation().Name()}] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(s), func(v *abi.Variant) bool {
		tiled := attends(v.Kernel) || strings.HasPrefix(v.Kernel, "MatMul")
		return !used[familyKey{v.Kernel, v.Format}] || !tiled && v != s.best(v.Kernel, v.Format)
	})
}

// attends reports whether a kernel is one of attention's two.
func attends(kernel string) bool { return kernel == "Attend" || kernel == "Weigh" }

func (s shelf) of(kernel, format string) shelf {
	return slices.DeleteFunc(slices.Clone(s), func(v *abi.Variant) bool { return v.Kernel != kernel || v.Format != format })
}

// best is the variant of a kernel that has one for each instruction set.
func (s shelf) best(kernel, format string) *abi.Variant { return s.of(kernel, format)[0] }
