package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

var fragmentTypes = map[ir.Type]ir.Type{ir.Float: ir.FragmentC, ir.Int: ir.FragmentI}

// broadcasts has the element that gives a fragment a value for each place along one side.
var broadcasts = [2]map[ir.Type]ir.Elem{{ir.Float: ir.F32M, ir.Int: ir.I32M}, {ir.Float: ir.F32N, ir.Int: ir.I32N}}

// mixed reports whether n has a value for each element of the tile, and not just for each place along a side.
func (m *matrixTile) mixed(n *ir.Node) bool {
	return m.sides[0].owns(n) && m.sides[1].owns(n) || n.Op == ir.OpCarried && m.moves(n)
}

// sideOf is the side that a value belongs to. One that belongs to neither goes with the first.
func (m *matrixTile) sideOf(n *ir.Node) int {
	if m.sides[1].owns(n) {
		return 1
	}
	return 0
}

// values computes some nodes in fragments. They follow one another in the result, but each fragment is finished in turn, so
// that few intermediate ones are live.
func (m *matrixTile) values(nodes ...*ir.Node) []ir.Value {
	all := make([][]ir.Value, len(nodes))
	m.each(func(f fragment) ir.Value {
		for i, n := range nodes {
			all[i] = append(all[i], m.value(n, f))
		}
		return ir.Value{}
	})
	return slices.Concat(all...)
}

// bind is the inverse of [matrixTile.values].
func (m *matrixTile) bind(nodes []*ir.Node, fragments []ir.Value) {
	count := len(fragments) / len(nodes)
	for i, n := range nodes {
		m.bound[n] = fragments[i*count:][:count]
	}
}

func (m *matrixTile) value(n *ir.Node, f fragment) ir.Value {
	switch sum := m.loopOf[n]; {
	case m.bound[n] != nil:
		return m.bound[n][f.index]
	case isZero(n):
		return m.r.Emit(ir.Node{Op: ir.OpConst, Type: fragmentTypes[n.Type]})
	case n.Op == ir.OpLoad && n.Buffer == m.held.buffer:
		return m.heldAt(n).fragments[f.index]
	case !m.mixed(n):
		return m.broadcast(n, f)
	case n.Op == ir.OpDot4 && m.stage != nil:
		return m.stage.multiplyChain(n, f)
	case n.Op == ir.OpAdd, n.Op == ir.OpMul, n.Op == ir.OpFMA, n.Op == ir.OpFloat:
		args := make([]ir.Value, len(n.Args))
		for i, a := range n.Args {
			args[i] = m.value(a, f)
		}
		return m.r.Emit(ir.Node{Op: n.Op}, args...)
	case sum != nil && m.stage == nil && m.schedule.hasMatrix(sum) && isZero(sum.Args[1]):
		if sums, all := m.product(sum); all {
			m.bound[n] = sums
			return sums[f.index]
		}
	}
	m.r.Failf("the matrix unit cannot compute %v in its fragments", n)
	return ir.Value{}
}

// broadcast loads a value that belongs to one side: from the description's own scratch, or else from the stage.
func (m *matrixTile) broadcast(n *ir.Node, f fragment) ir.Value {
	which := m.sideOf(n)
	s := m.sides[which]
	load, line := ir.Node{Op: ir.OpLoad, Buffer: n.Buffer, Elem: broadcasts[which][n.Type]}, s.line(f.along[which])
	if strides := m.strides(n, s.loop.Index); slices.Equal(strides, []int{4}) && n.Elem.Size() == 4 && s.single() {
		return m.r.Emit(load, m.at(map[*ir.Node]ir.Value{s.loop.Index: line})(n.Args[0]))
	}
	if m.stage == nil {
		m.r.Failf("the matrix unit needs %v in scratch, for each iteration of axis %s", n, s.loop.Axis)
	}
	load.Buffer = m.arena
	return m.r.Emit(load, m.stage.scalarAt(m.stage.panels[which], n, m.stage.number, m.stage.iteration, line))
}

// single reports whether the step is the whole axis.
func (a spread) single() bool {
	extent, ok := a.extent.Node.Const()
	return ok && extent == a.width
}

// strides returns how many bytes an access to scratch moves by with each index. It is nil for any other node, and if the
// address moves in any other way.
func (m *matrixTile) strides(n *ir.Node, indexes ...*ir.Node) []int {
	if n.Buffer == nil || n.Buffer.Access != ir.Scratch {
		return nil
	}
	strides := make([]int, len(indexes))
	for _, term := range n.Args[0].Affine().Terms {
		if i := slices.Index(indexes, term.Node); i >= 0 {
			strides[i] = int(term.Factor)
		} else if m.moves(term.Node) {
			return nil
		}
	}
	return strides
}

// at returns a function that makes the description's values afresh, at the given indexes.
func (m *matrixTile) at(indexes map[*ir.Node]ir.Value) func(*ir.Node) ir.Value {
	return func(n *ir.Node) ir.Value { return recompute(m.r, n, m.moves, indexes) }
}
