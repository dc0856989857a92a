package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// held is scratch of the description's that stays in the matrix unit's fragments, such as attention's running output.
// Every access to it must be by a whole tile, with one element for each place.
type held struct {
	buffer    *ir.Buffer
	layout    []int // the strides of the two sides, their widths, and the constant of an address
	fragments []ir.Value
}

// heldIn returns the scratch that a kernel adds the matrix unit's products to, if there is any.
func (s Schedule) heldIn(k *ir.Kernel) *ir.Buffer {
	var products []*ir.Node
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop && s.Axes[n.Loop.Axis].Dequantize && s.hasMatrix(n) {
			products = append(products, n.Loop.Results...)
		}
	}
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpStore || n.Buffer.Access != ir.Scratch {
			continue
		}
		operands := n.Args[1].Args
		if slices.ContainsFunc(operands, func(a *ir.Node) bool { return slices.Contains(products, a) }) &&
			slices.ContainsFunc(operands, func(a *ir.Node) bool { return a.Buffer == n.Buffer && a.Args[0] == n.Args[0] }) {
			return n.Buffer
		}
	}
	return nil
}

// heldAt returns what an access finds there.
func (m *matrixTile) heldAt(n *ir.Node) *held {
	rows, columns, h := m.sides[0], m.sides[1], &m.held
	sum := n.Args[0].Affine()
	layout := append(m.strides(n, rows.loop.Index, columns.loop.Index), rows.width, columns.width, int(sum.Const))
	if h.layout == nil && n.Op == ir.OpStore {
		h.layout = layout
	}
	fits := rows.extent.Node.Range.Within(0, rows.width) && columns.extent.Node.Range.Within(0, columns.width)
	if !fits || len(sum.Terms) != 2 || n.Elem != ir.F32 || !slices.Equal(layout, h.layout) {
		m.r.Failf("%s stays in the matrix unit's registers, so one step of axes %s and %s must cover it, as the first store did",
			n.Buffer.Name, rows.loop.Axis, columns.loop.Axis)
	}
	return h
}

// staysInFragments reports whether n is two parallel loops, of one step each, whose results go from the matrix unit's
// fragments straight to scratch. They need no thread to see them.
func (t *team) staysInFragments(n *ir.Node) bool {
	inner := enclosed(t.kernel, n)
	if n.Loop.Kind != ir.Parallel || inner == nil || len(t.axes) > 0 {
		return false
	}
	for _, loop := range []*ir.Node{n, inner} {
		if extent, _ := loop.Args[0].Const(); extent != max(t.schedule.Axes[loop.Loop.Axis].Tile, 1)*t.schedule.lanes(loop) {
			return false
		}
	}
	loopOf, stores := resultLoops(inner), 0
	for store := range ir.Walk(inner.Loop.Body) {
		if !store.Op.Stores() {
			continue
		}
		sum := loopOf[store.Args[1]]
		direct := sum != nil && t.schedule.hasMatrix(sum) && store.Buffer.Access == ir.Scratch && store.Elem == ir.F32 &&
			contiguous(store, n.Loop.Index, dependsOn(t.kernel, is(n.Loop.Index)))
		if stores++; !slices.Contains(inner.Loop.Body, store) || !direct && store.Buffer != t.held.buffer {
			return false
		}
	}
	return stores > 0
}

// storeFragments runs such loops.
func (t *team) storeFragments(r *ir.Rewriter, n *ir.Node) {
	inner := enclosed(t.kernel, n)
	for _, loop := range []*ir.Node{n, inner} {
		t.enter(r, loop, r.Int(0), r.Int(0), max(t.schedule.Axes[loop.Loop.Axis].Tile, 1))
	}
	m := t.newMatrixTile(r, n)
	for _, store := range inner.Loop.Body {
		if !store.Op.Stores() {
			continue
		}
		sums, strides := m.values(store.Args[1]), m.strides(store, n.Loop.Index, inner.Loop.Index)
		if store.Buffer == t.held.buffer {
			m.heldAt(store).fragments = sums
			continue
		}
		if strides == nil {
			r.Failf("the matrix unit cannot store to %s, whose lines are not evenly spaced", store.Buffer.Name)
		}
		m.each(func(f fragment) ir.Value {
			at := m.at(map[*ir.Node]ir.Value{n.Loop.Index: m.sides[0].line(f.along[0]), inner.Loop.Index: m.sides[1].line(f.along[1])})
			return r.Emit(ir.Node{Op: ir.OpStore, Buffer: store.Buffer, Elem: ir.F32C, Stride: int32(strides[1])}, at(store.Args[0]), sums[f.index])
		})
	}
}
