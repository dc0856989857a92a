package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// interchange moves each axis that the schedule marks inside the parallel axis that it encloses.
func interchange(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop || !s.Axes[n.Loop.Axis].Inner {
			return false
		}
		inner := enclosed(k, n)
		if inner == nil {
			r.Failf("axis %s cannot go inward: it must be parallel, and do nothing but run one parallel axis of a fixed extent", n.Loop.Axis)
		}
		r.For(inner.Loop.Axis, r.Image(inner.Args[0]), func(i ir.Value) {
			r.For(n.Loop.Axis, r.Image(n.Args[0]), func(outer ir.Value) {
				r.Bind(n.Loop.Index, outer)
				r.Body(slices.DeleteFunc(slices.Clone(n.Loop.Body), is(inner)))
				r.Iteration(inner.Loop, i, nil)
			})
		})
		return true
	}
}

// enclosed returns the loop that n may change places with, or nil. What else is in n must be free to run again for each
// of that loop's iterations.
func enclosed(k *ir.Kernel, n *ir.Node) *ir.Node {
	rest := slices.DeleteFunc(slices.Clone(n.Loop.Body), func(n *ir.Node) bool { return n.Type != ir.Void && !readsWritable(n) && n.Op != ir.OpLoop })
	if n.Loop.Kind != ir.Parallel || len(rest) != 1 || rest[0].Op != ir.OpLoop || rest[0].Loop.Kind != ir.Parallel {
		return nil
	}
	if dependsOn(k, is(n.Loop.Index))(rest[0].Args[0]) {
		return nil
	}
	return rest[0]
}
