package machine

import (
	"slices"

	"github.com/crown/crown/ir"
)

// survey is what selection needs to know of each node.
//
// A lazy node has no place of its own: it is computed when an instruction first asks for it, and may be folded into
// that instruction. Constants, scalars and loads are lazy, which keeps a tile's operands from filling the registers.
type survey struct {
	depth  map[*ir.Node]int // how many loops enclose it
	scalar map[*ir.Node]bool
	lazy   map[*ir.Node]bool
}

func newSurvey(k *ir.Kernel) survey {
	s := survey{map[*ir.Node]int{}, map[*ir.Node]bool{}, map[*ir.Node]bool{}}
	s.body(k.Body, 0)
	return s
}

func (s survey) body(body []*ir.Node, depth int) {
	written := map[*ir.Buffer]bool{}
	for n := range ir.Walk(body) {
		written[n.Buffer] = written[n.Buffer] || n.Op == ir.OpStore
	}
	for _, n := range body {
		for _, d := range n.Defines() {
			s.depth[d] = depth
		}
		switch n.Op {
		case ir.OpLoop:
			for _, d := range append([]*ir.Node{n.Loop.Index}, n.Loop.Carried...) {
				s.depth[d] = depth + 1
			}
			s.scalar[n.Loop.Index], s.lazy[n.Loop.Index] = true, true
			s.body(n.Loop.Body, depth+1)
		case ir.OpLoad:
			s.lazy[n] = !written[n.Buffer]
			s.scalar[n] = s.lazy[n] && n.Type == ir.Int && n.Stride == 0
		case ir.OpConst, ir.OpParam, ir.OpBase:
			s.lazy[n], s.scalar[n] = true, n.Type == ir.Int
		case ir.OpAdd, ir.OpMul, ir.OpDiv, ir.OpRem, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpShl:
			s.scalar[n] = s.scalar[n.Args[0]] && s.scalar[n.Args[1]]
			s.lazy[n] = s.scalar[n]
		}
	}
}

// uses lists what a node needs, once each. A loop needs whatever its body does.
func uses(n *ir.Node) []*ir.Node {
	var all []*ir.Node
	for inner := range ir.Walk([]*ir.Node{n}) {
		all = append(all, inner.Args...)
		if inner.Op == ir.OpLoop {
			all = append(all, inner.Loop.Next...)
		}
	}
	slices.SortFunc(all, func(a, b *ir.Node) int { return a.ID - b.ID })
	return slices.Compact(all)
}

// order returns the nodes of a body that are not lazy, in the order in which to emit them, and the last user of each
// value that dies in the body.
//
// The order is the program's, except that a node which frees more registers than it takes goes as early as it can.
// Tiling lists one op for all copies before the next op, which would otherwise keep every copy's temporary alive.
func (s survey) order(body, next []*ir.Node, depth int) (order []*ir.Node, lastUser map[*ir.Node]*ir.Node) {
	local := func(n *ir.Node) bool { return s.depth[n] == depth && !s.lazy[n] }
	users, waiting, pending := map[*ir.Node][]*ir.Node{}, map[*ir.Node]int{}, map[*ir.Node]bool{}
	for _, n := range body {
		if s.lazy[n] {
			continue
		}
		for _, d := range n.Defines() {
			pending[d] = true
		}
		for _, a := range uses(n) {
			users[a] = append(users[a], n)
			waiting[a]++
		}
	}
	for _, n := range next {
		waiting[n]++
	}
	relieves := func(n *ir.Node) bool {
		if !pending[n] || n.Type == ir.Void {
			return false
		}
		freed := 0
		for _, a := range uses(n) {
			if pending[a] {
				return false
			}
			if local(a) && waiting[a] == 1 {
				freed++
			}
		}
		return freed > 1
	}

	lastUser = map[*ir.Node]*ir.Node{}
	var place func(n *ir.Node)
	place = func(n *ir.Node) {
		order = append(order, n)
		for _, d := range n.Defines() {
			pending[d] = false
		}
		for _, a := range uses(n) {
			if waiting[a]--; waiting[a] == 0 && local(a) {
				lastUser[a] = n
			}
		}
		for _, user := range users[n] {
			if relieves(user) {
				place(user)
			}
		}
	}
	for _, n := range body {
		if pending[n] {
			place(n)
		}
	}
	return order, lastUser
}
