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
	lanes    int
	nodes    int   // the length of the slices, which are by ID
	depth    []int // how many loops enclose it
	scalar   []bool
	lazy     []bool
	pointer  []bool // it is a buffer's base, or a sum with one
	mirrored []bool // it has 64 bits, and the same in both halves of the lanes

	varying, steering map[*ir.Node]bool
}

func newSurvey(k *ir.Kernel) survey {
	s := survey{
		nodes: k.Nodes, lanes: k.Lanes, depth: make([]int, k.Nodes),
		scalar: make([]bool, k.Nodes), lazy: make([]bool, k.Nodes), pointer: make([]bool, k.Nodes), mirrored: make([]bool, k.Nodes),
		varying:  ir.Dependents(k.Body, func(n *ir.Node) bool { return n.Op == ir.OpLane || n.Stride != 0 }),
		steering: k.Steering(),
	}
	s.body(k.Body, 0)
	return s
}

func (s survey) body(body []*ir.Node, depth int) {
	written := map[*ir.Buffer]bool{}
	for n := range ir.Walk(body) {
		written[n.Buffer] = written[n.Buffer] || n.Op.Stores()
	}
	for _, n := range body {
		for _, d := range n.Defines() {
			s.depth[d.ID] = depth
		}
		switch n.Op {
		case ir.OpLoop:
			for _, d := range append([]*ir.Node{n.Loop.Index}, n.Loop.Carried...) {
				s.depth[d.ID] = depth + 1
			}
			s.scalar[n.Loop.Index.ID], s.lazy[n.Loop.Index.ID] = true, true
			s.body(n.Loop.Body, depth+1)
		case ir.OpLoad:
			s.lazy[n.ID] = !written[n.Buffer] && s.lazy[n.Args[0].ID] && (s.uniform(n) || s.contiguous(n))
			s.scalar[n.ID] = s.lazy[n.ID] && n.Type == ir.Int && n.Stride == 0
		case ir.OpConst, ir.OpParam, ir.OpBase:
			s.lazy[n.ID], s.scalar[n.ID], s.pointer[n.ID] = true, n.Type == ir.Int, n.Op == ir.OpBase
		default:
			s.pointer[n.ID] = n.Op == ir.OpAdd && (s.pointer[n.Args[0].ID] || s.pointer[n.Args[1].ID])
			s.scalar[n.ID] = s.suitsScalars(n) && !slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return !s.scalar[a.ID] })
			s.lazy[n.ID], s.mirrored[n.ID] = s.scalar[n.ID], s.mirrors(n)
		}
	}
}

// suitsScalars reports whether n is best computed as a scalar if its arguments are.
func (s survey) suitsScalars(n *ir.Node) bool {
	switch n.Op {
	case ir.OpAdd, ir.OpMul, ir.OpAnd, ir.OpOr, ir.OpXor:
		return true
	case ir.OpDiv, ir.OpRem, ir.OpShl:
		return n.Args[1].Op == ir.OpConst
	case ir.OpShr: // This and the next take several scalar instructions, and only one on vectors.
		return s.steering[n] && n.Args[1].Op == ir.OpConst
	case ir.OpMin, ir.OpMax, ir.OpIfLess:
		return s.steering[n]
	}
	return false
}

// uniform reports whether all lanes of an access have the same element.
func (s survey) uniform(n *ir.Node) bool { return n.Stride == 0 && !s.varying[n.Args[0]] }

// contiguous reports whether each lane of an access has the element after the previous lane's.
func (s survey) contiguous(n *ir.Node) bool {
	return int(n.Stride) == n.Elem.Size() && !s.varying[n.Args[0]]
}

// uses lists what a node needs, once each. A loop needs whatever its body does.
func uses(n *ir.Node) []*ir.Node {
	all := slices.Clone(n.Args)
	if n.Op == ir.OpLoop {
		all = append(all, n.Loop.Next...)
		for _, inner := range n.Loop.Body {
			all = append(all, uses(inner)...)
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
// A widening that such a node waits for goes early too. Float ops do not, as that would set their latencies end to end.
func (s survey) order(body, next []*ir.Node, depth int) (order []*ir.Node, lastUser map[*ir.Node]*ir.Node) {
	local := func(n *ir.Node) bool { return s.depth[n.ID] == depth && !s.lazy[n.ID] }
	// These are by ID.
	needs, users := make([][]*ir.Node, s.nodes), make([][]*ir.Node, s.nodes)
	waiting, pending := make([]int, s.nodes), make([]bool, s.nodes)
	for _, n := range body {
		if s.lazy[n.ID] {
			continue
		}
		for _, d := range n.Defines() {
			pending[d.ID] = true
		}
		needs[n.ID] = uses(n)
		for _, a := range needs[n.ID] {
			users[a.ID] = append(users[a.ID], n)
			waiting[a.ID]++
		}
	}
	for _, n := range next {
		waiting[n.ID]++
	}
	// frees counts the registers that n would free if it came straight after another node, or is 0 if it cannot come then.
	frees := func(n, after *ir.Node) (freed int) {
		if !pending[n.ID] || n.Type == ir.Void || n.Op.Loads() { // An access must not pass a store.
			return 0
		}
		for _, a := range needs[n.ID] {
			if pending[a.ID] && a != after {
				return 0
			}
			if local(a) && waiting[a.ID] == 1 {
				freed++
			}
		}
		return freed
	}
	relieves := func(n *ir.Node) bool {
		freed := frees(n, nil)
		return freed > 1 || freed == 1 && n.Op == ir.OpWiden && len(users[n.ID]) == 1 && frees(users[n.ID][0], n) > 1
	}

	lastUser = map[*ir.Node]*ir.Node{}
	var place func(n *ir.Node)
	place = func(n *ir.Node) {
		order = append(order, n)
		for _, d := range n.Defines() {
			pending[d.ID] = false
		}
		for _, a := range needs[n.ID] {
			if waiting[a.ID]--; waiting[a.ID] == 0 && local(a) {
				lastUser[a] = n
			}
		}
		for _, user := range users[n.ID] {
			if relieves(user) {
				place(user)
			}
		}
	}
	for _, n := range body {
		if pending[n.ID] {
			place(n)
		}
	}
	return order, lastUser
}
