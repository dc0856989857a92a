package codegen

import (
	"cmp"
	"slices"

	"github.com/crown/crown/ir"
)

const cacheLine = 64

// prefetch fetches ahead of the loads from the buffers that the schedule names. Among the loads that share a base,
// those that start a new cache line's worth of bytes get a prefetch, which spreads them through the loop.
func prefetch(k *ir.Kernel, s Schedule, t Target) ir.Rule {
	var loads []*ir.Node
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoad && s.Prefetch[n.Buffer.Name] > 0 {
			loads = append(loads, n)
		}
	}
	slices.SortStableFunc(loads, func(a, b *ir.Node) int {
		return cmp.Or(cmp.Compare(a.Args[0].ID, b.Args[0].ID), cmp.Compare(a.Imm, b.Imm))
	})
	lines := map[*ir.Node][]int32{}
	var covered int32
	for i, n := range loads {
		if i == 0 || n.Args[0] != loads[i-1].Args[0] {
			covered = n.Imm
		}
		end := n.Imm + n.Stride*int32(t.Lanes-1) + int32(n.Elem.Size())
		if n.Type.IsFragment() {
			lines, length := k.Matrix.LinesOf(n.Elem)
			end = n.Imm + n.Stride*int32(lines-1) + int32(length*n.Elem.Size())
		}
		for covered = max(covered, n.Imm); covered < end; covered += cacheLine {
			lines[n] = append(lines[n], covered)
		}
	}
	return func(r *ir.Rewriter, n *ir.Node) bool {
		for _, offset := range lines[n] {
			ahead := offset + int32(s.Prefetch[n.Buffer.Name])
			r.Emit(ir.Node{Op: ir.OpPrefetch, Buffer: n.Buffer, Imm: ahead}, r.Image(n.Args[0]))
		}
		return false
	}
}
