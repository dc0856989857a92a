package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// partition splits a loop that has the lanes and clamps its addresses. In its middle no clamp has any effect, so loads are
// contiguous again, and the two edges go one iteration at a time.
func partition(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	steering := k.Steering()
	var idle map[*ir.Node]*ir.Node // inside a middle, what each clamp gives
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if free := idle[n]; free != nil {
			r.Bind(n, r.Image(free))
			return true
		}
		if n.Op != ir.OpLoop || n.Loop.Kind != ir.Parallel || s.Axes[n.Loop.Axis].Lanes <= 1 {
			return false
		}
		m := newMiddle(r, n)
		for inner := range ir.Walk(n.Loop.Body) {
			if steering[inner] && (inner.Op == ir.OpMin || inner.Op == ir.OpMax) {
				m.avoid(inner)
			}
		}
		if len(m.idle) == 0 {
			return false
		}
		extent := r.Image(n.Args[0])
		from := m.from.Min(extent).Max(0)
		length := m.to.Sub(from).Max(0)
		r.For(derived(n.Loop.Axis, "edge"), extent.Sub(length), func(i ir.Value) {
			r.Iteration(n.Loop, i.IfLess(from, i, i.Add(length)), nil)
		})
		idle = m.idle
		r.For(n.Loop.Axis, length, func(i ir.Value) { r.Iteration(n.Loop, from.Add(i), nil) })
		idle = nil
		return true
	}
}

// middle is the iterations of a loop in which some clamps are idle.
type middle struct {
	*ir.Rewriter
	index    *ir.Node
	inside   map[*ir.Node]*ir.Node // each value that the loop defines, with the node that does so
	from, to ir.Value
	idle     map[*ir.Node]*ir.Node
}

func newMiddle(r *ir.Rewriter, n *ir.Node) *middle {
	return &middle{r, n.Loop.Index, definedIn(n), r.Int(0), r.Image(n.Args[0]), map[*ir.Node]*ir.Node{}}
}

// definedIn maps each value inside the loop n to the node that defines it.
func definedIn(n *ir.Node) map[*ir.Node]*ir.Node {
	inside := map[*ir.Node]*ir.Node{}
	for inner := range ir.Walk([]*ir.Node{n}) {
		for _, d := range inner.Defines() {
			inside[d] = inner
		}
	}
	return inside
}

// avoid narrows the middle so that a clamp is idle in it, if that is of a rising line to a fixed limit.
func (m *middle) avoid(clamp *ir.Node) {
	at := slices.IndexFunc(clamp.Args, func(a *ir.Node) bool { return m.inside[a] == nil })
	if at < 0 {
		return
	}
	limit, free := m.Image(clamp.Args[at]), clamp.Args[1-at]
	l, ok := m.line(free)
	switch {
	case !ok || l.slope < 1:
		return
	case clamp.Op == ir.OpMax:
		m.from = m.from.Max(limit.Sub(l.least).Add(l.slope - 1).Max(0).Div(l.slope))
	default:
		m.to = m.to.Min(limit.Sub(l.most).Add(l.slope).Max(0).Div(l.slope))
	}
	m.idle[clamp] = free
}

// A line is slope*index plus something from least to most.
type line struct {
	slope       int
	least, most ir.Value
}

func (m *middle) line(n *ir.Node) (line, bool) {
	sum := n.Affine()
	l := line{0, m.Int(int(sum.Const)), m.Int(int(sum.Const))}
	for _, term := range sum.Terms {
		part, ok := m.term(term.Node)
		if !ok {
			return l, false
		}
		factor := int(term.Factor)
		if factor < 0 {
			part.least, part.most = part.most, part.least
		}
		l = line{l.slope + factor*part.slope, l.least.Add(part.least.Mul(factor)), l.most.Add(part.most.Mul(factor))}
	}
	return l, true
}

func (m *middle) term(n *ir.Node) (line, bool) {
	switch owner := m.inside[n]; {
	case n == m.index:
		return line{1, m.Int(0), m.Int(0)}, true
	case owner == nil:
		return line{0, m.Image(n), m.Image(n)}, true
	case n.Op == ir.OpIndex && m.inside[owner.Args[0]] == nil:
		return line{0, m.Int(0), m.Image(owner.Args[0]).Sub(1)}, true
	case m.idle[n] != nil:
		return m.line(m.idle[n])
	}
	return line{}, false
}
