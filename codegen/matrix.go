package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// A matrixTile is a step of two parallel axes, as the M and the N of a GPU's matrix unit. It is cut into fragments, and each
// subgroup has a lattice of those in its registers. Lists of them have the first side's varying fastest.
type matrixTile struct {
	*team
	r     *ir.Rewriter
	shape ir.Shape
	sides [2]side

	loopOf map[*ir.Node]*ir.Node
	moves  func(*ir.Node) bool     // tests for a value that has to be made afresh for another place or iteration
	bound  map[*ir.Node][]ir.Value // the fragments of what loops carry and yield
	stage  *stage                  // that has the operands, in a sum of bytes
}

// side is one axis of the tile.
type side struct {
	spread
	owns                func(*ir.Node) bool
	fragment, fragments int      // places in one, and how many a subgroup takes
	subgroups           int      // that take turns along the side
	turn                ir.Value // this one's
}

// line is the first place of the subgroup's fragment i.
func (s side) line(i int) ir.Value { return s.turn.Add(i * s.subgroups).Mul(s.fragment) }

// hasMatrix reports whether the matrix unit takes any fold in the loop n, or n itself.
func (s Schedule) hasMatrix(n *ir.Node) bool { return len(s.matrixFolds(n)) > 0 }

// matrixFolds lists the folds that the matrix unit takes, each after the loops that lead to it from n.
func (s Schedule) matrixFolds(n *ir.Node) (paths [][]*ir.Node) {
	if n.Op != ir.OpLoop {
		return nil
	}
	if s.Axes[n.Loop.Axis].Matrix {
		return [][]*ir.Node{{n}}
	}
	for _, inner := range n.Loop.Body {
		for _, path := range s.matrixFolds(inner) {
			paths = append(paths, append([]*ir.Node{n}, path...))
		}
	}
	return paths
}

// matrixShape is the shape that a kernel's products take: that for halves, or the deepest that divides its sums of bytes.
// It is zero if the device has none that suits.
func (s Schedule) matrixShape(k *ir.Kernel, gpu GPU) ir.Shape {
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop || !s.Axes[n.Loop.Axis].Matrix || len(dotChains(n)) == 0 {
			continue
		}
		for _, shape := range gpu.ByteMatrices {
			if shape.K > 0 && !slices.ContainsFunc(dotChains(n), func(chain []*ir.Node) bool { return 4*len(chain)%shape.K != 0 }) {
				return shape
			}
		}
		return ir.Shape{}
	}
	return gpu.Matrix
}

// newMatrixTile lays out the step that the team is in. The values of scope, a node of the description, have no images yet.
func (t *team) newMatrixTile(r *ir.Rewriter, scope *ir.Node) *matrixTile {
	m := &matrixTile{team: t, r: r, shape: t.kernel.Matrix, bound: map[*ir.Node][]ir.Value{}}
	var inside map[*ir.Node]*ir.Node
	what := scope.String()
	if scope.Op == ir.OpLoop {
		what, inside, m.loopOf = "axis "+scope.Loop.Axis, definedIn(scope), resultLoops(scope)
	}
	if m.shape == (ir.Shape{}) {
		r.Failf("%s wants a matrix unit, and the device has none for its factors", what)
	}
	if len(t.axes) != 2 || slices.ContainsFunc(t.axes, func(a spread) bool { return a.loop.Kind != ir.Parallel }) {
		r.Failf("%s needs tiles or lanes on just two parallel axes around it, to make matrices of", what)
	}
	for i, fragment := range []int{m.shape.M, m.shape.N} {
		a := t.axes[i]
		if a.width%fragment != 0 {
			r.Failf("axis %s takes %d at a step, want a multiple of %d", a.loop.Axis, a.width, fragment)
		}
		m.sides[i] = side{spread: a, owns: dependsOn(t.kernel, is(a.loop.Index)), fragment: fragment, fragments: a.width / fragment, subgroups: 1}
	}
	m.moves = func(n *ir.Node) bool { return inside[n] != nil || m.sides[0].owns(n) || m.sides[1].owns(n) }

	// Each doubling of the subgroups halves the longer side. A square loads the fewest factors for its products.
	rows, columns := &m.sides[0], &m.sides[1]
	for rows.subgroups*columns.subgroups*t.kernel.Subgroup < t.size {
		s := rows
		if rows.fragments%2 != 0 || columns.fragments%2 == 0 && columns.width/columns.subgroups > rows.width/rows.subgroups {
			s = columns
		}
		if s.fragments%2 != 0 {
			r.Failf("%s: its tile has fewer fragments than the workgroup has subgroups, or an odd number", what)
		}
		s.fragments, s.subgroups = s.fragments/2, 2*s.subgroups
	}
	subgroup := lane(r).Div(t.kernel.Subgroup)
	rows.turn, columns.turn = subgroup.Rem(rows.subgroups), subgroup.Div(rows.subgroups)
	return m
}

// each makes something of each of the subgroup's fragments, given its number along both sides.
func (m *matrixTile) each(do func(f fragment) ir.Value) (all []ir.Value) {
	for column := range m.sides[1].fragments {
		for row := range m.sides[0].fragments {
			all = append(all, do(fragment{len(all), [2]int{row, column}}))
		}
	}
	return all
}

// A fragment is one of a subgroup's: its place in their list, and along each side.
type fragment struct {
	index int
	along [2]int
}

func (m *matrixTile) zeros(t ir.Type) []ir.Value {
	return m.each(func(fragment) ir.Value { return m.r.Emit(ir.Node{Op: ir.OpConst, Type: t}) })
}

// multiply runs the dequantized sum n on the matrix unit, and leaves its other terms to the threads.
func (t *team) multiply(r *ir.Rewriter, n *ir.Node) {
	m := t.newMatrixTile(r, n)
	sums, all := m.product(n)
	sum, rest := m.handOver(sums), r.Image(n.Args[1])
	if !all {
		t.rest = true
		t.loop(r, n)
		rest = r.Image(n.Loop.Results[0])
	}
	if !isZero(rest.Node) {
		sum = sum.Add(rest)
	}
	r.Bind(n.Loop.Results[0], sum)
}

// product adds up the matrix unit's terms of the dequantized sum n, and reports whether those are all of them.
func (m *matrixTile) product(n *ir.Node) (sums []ir.Value, all bool) {
	if !m.schedule.Axes[n.Loop.Axis].Dequantize {
		m.r.Failf("axis %s is not in a dequantized sum, so the matrix unit cannot take it", n.Loop.Axis)
	}
	paths := m.schedule.matrixFolds(n)
	if first := paths[0]; len(dotChains(first[len(first)-1])) > 0 {
		return m.multiplyBytes(first), true
	}
	for _, path := range paths {
		more, sofar := m.multiplyHalves(path), sums
		if sums = more; sofar != nil {
			sums = m.each(func(f fragment) ir.Value { return sofar[f.index].Add(more[f.index]) })
		}
	}
	return sums, len(paths) == 1 && isPerfect(paths[0])
}

// isPerfect reports whether each of some nested folds only hands its sum to the next.
func isPerfect(folds []*ir.Node) bool {
	for i, inner := range folds[1:] {
		if outer := folds[i].Loop; outer.Next[0] != inner.Loop.Results[0] || inner.Args[1] != outer.Carried[0] {
			return false
		}
	}
	return true
}

// handOver gives each thread its element of the fragments. They pass through the arena, since no thread knows which
// elements it holds, in as few rounds as it has room for.
func (m *matrixTile) handOver(sums []ir.Value) (own ir.Value) {
	const pad = 4 // floats, which keep a fragment's columns in different banks
	r, rows, columns := m.r, m.sides[0], m.sides[1]
	pitch, across := 4*(rows.width+pad), columns.subgroups*columns.fragment
	together := columns.fragments
	for together > 1 && (columns.fragments%together != 0 || m.arena == nil || together*across*pitch > m.arena.Size) {
		together--
	}
	width := together * across
	for round := range columns.fragments / together {
		m.claim(r, width*pitch)
		for i, sum := range sums[round*together*rows.fragments:][:together*rows.fragments] {
			at := columns.line(i / rows.fragments).Mul(pitch).Add(rows.line(i % rows.fragments).Mul(4))
			r.Emit(ir.Node{Op: ir.OpStore, Buffer: m.arena, Elem: ir.F32C, Stride: int32(pitch)}, at, sum)
		}
		m.touch(r, access{m.arena, false})
		v := r.Emit(ir.Node{Op: ir.OpLoad, Buffer: m.arena, Elem: ir.F32}, columns.place.Rem(width).Mul(pitch).Add(rows.place.Mul(4)))
		if round > 0 { // Each copy of a tile knows its round, so the choice and the other loads go away.
			v = columns.place.Div(width).IfLess(round, own, v)
		}
		own = v
	}
	return own
}
