package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// descend works out a sum's partial results one after another, with a fold for each level of their tree. That takes one
// register and one copy of the term, where side by side they would take [ir.Partials] of each.
//
// The bits are the same. No partial result is -0, so neither a fold's start nor a branch that has no term changes them.
func descend(_ *ir.Kernel, s Schedule, _ Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop || !s.descends(n) {
			return false
		}
		extent, zero := r.Image(n.Args[0]), r.Image(n.Args[1])
		var every func(stride int, first ir.Value) ir.Value
		every = func(stride int, first ir.Value) ir.Value {
			count := extent
			if stride > 1 { // so there is a first term
				count = extent.Sub(first).Sub(1).Max(0).Div(stride).Add(1)
			}
			if stride == ir.Partials {
				return r.Accumulate(n.Loop.Axis, count, zero, func(i, sum ir.Value) ir.Value {
					return r.Iteration(n.Loop, first.Add(i.Mul(stride)), []ir.Value{sum})[0]
				})
			}
			return r.Accumulate(derived(n.Loop.Axis, "half"), count.Min(2), zero, func(i, sum ir.Value) ir.Value {
				return sum.Add(every(2*stride, first.Add(i.Mul(stride))))
			})
		}
		r.Bind(n.Loop.Results[0], every(1, r.Int(0)))
		return true
	}
}

// descends reports whether the loop n is for [descend]. Where nothing has lanes an innermost sum is not, as it would
// then pass over its terms many times, one at a time.
func (s Schedule) descends(n *ir.Node) bool {
	if !ordered(n) || s.Axes[n.Loop.Axis].Lanes > 1 {
		return false
	}
	return s.has(func(s Split) bool { return s.Lanes > 1 }) || slices.ContainsFunc(n.Loop.Body, func(n *ir.Node) bool { return n.Op == ir.OpLoop })
}
