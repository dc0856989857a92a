package codegen

import "github.com/crown/crown/ir"

// specialize makes constants of the sizes that the schedule sets. Strides then fold into offsets, and more loops can be unrolled.
func specialize(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpParam || s.Sizes[k.Params[n.Imm].Name] == 0 {
			return false
		}
		r.Bind(n, r.Int(s.Sizes[k.Params[n.Imm].Name]))
		return true
	}
}
