package codegen

import (
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// reassociate makes plain folds of those with partial results. A GPU may reorder them, and shares them among its threads in its own way.
// It does the same for the reductions that are too long to write out.
func reassociate(k *ir.Kernel, _ Schedule, _ Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if staysALoop(k, n) {
			roll(r, n)
			return true
		}
		if !isPartial(n) {
			return false
		}
		plain, loop := *n, *n.Loop
		plain.Loop, loop.Combine = &loop, 0
		r.Copy(&plain)
		return true
	}
}

// staysALoop reports whether n is a reduction that a GPU runs as a fold.
func staysALoop(k *ir.Kernel, n *ir.Node) bool {
	if !k.Exact || n.Op != ir.OpLoop || n.Loop.Kind != ir.Reduce {
		return false
	}
	terms, _ := n.Args[0].Const()
	return terms > ir.Partials || slices.ContainsFunc(n.Loop.Body, func(inner *ir.Node) bool { return inner.Op == ir.OpLoop })
}

// roll makes a fold of the reduction n. If that is of floats it is a sum, as the least or greatest goes by ranks.
func roll(r *ir.Rewriter, n *ir.Node) {
	neutral := map[ir.Op]int32{ir.OpMin: math.MaxInt32, ir.OpMax: math.MinInt32}[n.Loop.Combine]
	start := r.Emit(ir.Node{Op: ir.OpConst, Type: n.Loop.Next[0].Type, Imm: neutral})
	r.Bind(n.Loop.Results[0], r.Accumulate(n.Loop.Axis, r.Image(n.Args[0]), start, func(i, acc ir.Value) ir.Value {
		return r.Emit(ir.Node{Op: n.Loop.Combine}, acc, r.Iteration(n.Loop, i, nil)[0])
	}))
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
