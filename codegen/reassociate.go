package codegen

import "github.com/crown/crown/ir"

// reassociate makes plain folds of those with partial results. A GPU may reorder them, and shares them among its threads in its own way.
func reassociate(*ir.Kernel, Schedule, Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if !isPartial(n) {
			return false
		}
		plain, loop := *n, *n.Loop
		plain.Loop, loop.Combine = &loop, 0
		r.Copy(&plain)
		return true
	}
}

// isPartial reports whether n is a fold with partial results.
func isPartial(n *ir.Node) bool {
	return n.Op == ir.OpLoop && n.Loop.Kind == ir.Fold && n.Loop.Combine != 0
}

func hasPartials(k *ir.Kernel) bool {
	for n := range ir.Walk(k.Body) {
		if isPartial(n) {
			return true
		}
	}
	return false
}
