package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// address splits each access's offset into a base that all lanes share, a constant and a stride between lanes.
// Accesses that differ only in the constant then share their base. What stays in a base that differs between
// lanes is a gather.
func address(_ *ir.Kernel, _ Schedule, t Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if !n.Op.Loads() && !n.Op.Stores() {
			return false
		}
		access, args := *n, r.Images(n.Args)
		if t.Pointers {
			args[0] = args[0].Add(r.Emit(ir.Node{Op: ir.OpBase, Buffer: n.Buffer}))
		}
		sum, swap := args[0].Node.Affine(), int32(0)
		sum.Terms = slices.DeleteFunc(sum.Terms, func(term ir.Term) bool {
			mask, ok := laneXor(term.Node, t.Lanes)
			if ok = ok && access.Stride == 0 && !n.OnFragments() && (mask == 0 || n.Op == ir.OpLoad); ok {
				access.Stride, swap = term.Factor, mask
			}
			return ok
		})
		access.Imm, sum.Const = access.Imm+sum.Const, 0
		args[0] = r.Compose(sum)
		v := r.Emit(access, args...)
		if swap != 0 { // reading a neighbour's element is a plain load and a shuffle
			v = r.Emit(ir.Node{Op: ir.OpShuffle, Imm: swap}, v)
		}
		r.Bind(n, v)
		return true
	}
}

// laneXor matches the lane's number XOR a mask, which may be 0.
func laneXor(n *ir.Node, lanes int) (mask int32, ok bool) {
	if n.Op == ir.OpXor && n.Args[0].Op == ir.OpLane {
		c, ok := n.Args[1].Const()
		return int32(c), ok && c > 0 && c < lanes
	}
	return 0, n.Op == ir.OpLane
}
