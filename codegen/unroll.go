package codegen

import "github.com/crown/crown/ir"

// unroll writes out the bodies of the loops that the schedule unrolls.
func unroll(_ *ir.Kernel, s Schedule, t Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop || s.Axes[n.Loop.Axis].Unroll <= 1 {
			return false
		}
		args, copies := r.Images(n.Args), s.Axes[n.Loop.Axis].Unroll
		if extent, ok := args[0].Node.Const(); ok {
			copies = min(copies, extent)
		}
		if !t.Exact && !args[0].Node.Affine().MultipleOf(copies) {
			r.Failf("axis %s: its extent is not known to be a multiple of %d", n.Loop.Axis, copies)
		}
		step := func(copies int) stride {
			return func(first ir.Value, carried []ir.Value) []ir.Value {
				for c := range copies {
					carried = r.Iteration(n.Loop, first.Add(c), carried)
				}
				return carried
			}
		}
		c := newCourse(r, n.Loop, args[0])
		carried := c.leg(copies, args[1:], step(copies))
		c.loop.Axis = derived(n.Loop.Axis, "rest")
		r.BindAll(n.Loop.Results, c.leg(1, carried, step(1)))
		return true
	}
}
