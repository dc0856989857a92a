package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// sink moves arithmetic down to its first use, and leaves loads where they are. A stage's operands are then unpacked after
// the products that hide their loads' latency, and not before. It also drops a barrier that has nothing to order.
func sink(k *ir.Kernel, _ Schedule, _ Target) ir.Rule {
	yielded, idle, waiting := map[*ir.Node]bool{}, idleBarriers(k.Body), map[*ir.Node]bool{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			idle = append(idle, idleBarriers(n.Loop.Body)...)
			for _, next := range n.Loop.Next {
				yielded[next] = true
			}
		}
	}
	var need func(r *ir.Rewriter, n *ir.Node)
	need = func(r *ir.Rewriter, n *ir.Node) {
		for _, a := range n.Args {
			if waiting[a] {
				waiting[a] = false
				need(r, a)
				r.Copy(a)
			}
		}
	}
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if waiting[n] = len(n.Args) > 0 && n.Type != ir.Void && n.Buffer == nil && !n.Type.IsFragment() && !yielded[n]; !waiting[n] {
			need(r, n)
		}
		return waiting[n] || slices.Contains(idle, n)
	}
}

// idleBarriers lists a body's barriers that follow another with no access between.
func idleBarriers(body []*ir.Node) (idle []*ir.Node) {
	ordered := false
	for _, n := range body {
		if n.Op == ir.OpBarrier && ordered {
			idle = append(idle, n)
		}
		ordered = n.Op == ir.OpBarrier || ordered && len(footprintOf(n)) == 0
	}
	return idle
}
