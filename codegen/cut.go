package codegen

import (
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
)

// derived names a loop or a parameter that a pass adds. A schedule gives such an axis no role.
func derived(name, kind string) string { return name + "__" + kind }

// cut lets a caller leave out both ends of the outermost loop, and so cut a call among threads.
func cut(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	shared := k.Shared()
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n != shared {
			return false
		}
		axis, step := n.Loop.Axis, s.Axes[n.Loop.Axis].Step()
		before := r.Size(derived(axis, "before")).Div(step).Mul(step) // which it is already; this tells the builder
		after := r.Size(derived(axis, "after"))
		r.For(axis, r.Image(n.Args[0]).Sub(before).Sub(after), func(i ir.Value) { r.Iteration(n.Loop, before.Add(i), nil) })
		return true
	}
}

func canShare(k *ir.Kernel) bool { return k.Shared() != nil && len(k.Params)+2 <= abi.MaxParams }
