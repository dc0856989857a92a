package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// multiplyHalves adds up the products of the last of some nested folds, with their factors rounded to f16.
func (m *matrixTile) multiplyHalves(folds []*ir.Node) []ir.Value {
	r, fold := m.r, folds[len(folds)-1]
	s := m.newStage(folds, m.factors(fold.Loop), [2]ir.Elem{ir.F16A, ir.F16B})
	s.panels[1].masked = !s.whole()
	for _, p := range s.panels {
		s.chooseLayout(p)
	}
	s.layOut()
	scales := s.measure()
	s.prime()
	sums := s.loop(fold, s.stages, m.zeros(ir.FragmentC), func(number ir.Value, sums []ir.Value) []ir.Value {
		s.step(number, func() {
			for k := 0; k < s.depth*len(s.panels[0].factors); k += m.shape.K {
				sums = m.each(func(f fragment) ir.Value {
					return r.Emit(ir.Node{Op: ir.OpMMA}, s.operand(0, f, r.Int(2*k)), s.operand(1, f, r.Int(2*k)), sums[f.index])
				})
			}
		})
		return sums
	})
	for which, scale := range scales {
		if scale != nil {
			sums = m.grow(sums, which, scale)
		}
	}
	return sums
}

// factors returns, for each side, the factors of the products that one iteration of a fold adds.
func (m *matrixTile) factors(fold *ir.Loop) (sides [2][]*ir.Node) {
	for sum := fold.Next[0]; sum != fold.Carried[0]; sum = sum.Args[2] {
		if sum.Op != ir.OpFMA {
			m.r.Failf("axis %s adds more than products, so the matrix unit cannot take it", fold.Axis)
		}
		a, b := m.bySide(sum)
		sides[0], sides[1] = slices.Insert(sides[0], 0, a), slices.Insert(sides[1], 0, b)
	}
	return sides
}

// bySide orders a product's two factors.
func (m *matrixTile) bySide(product *ir.Node) (row, column *ir.Node) {
	row, column = product.Args[0], product.Args[1]
	if m.sides[1].owns(row) || m.sides[0].owns(column) {
		return column, row
	}
	return row, column
}

// chooseLayout spares a panel the work of filling it, if its factors are f16 already: it takes them where they are in
// scratch, or transposed if that makes plain copies of them.
func (s *stage) chooseLayout(p *panel) {
	n, indexes, want := p.factors[0], []*ir.Node{p.loop.Index}, []int{2}
	if len(p.factors) > 1 || n.Elem != ir.F16 {
		return
	}
	for _, fold := range slices.Backward(s.folds) {
		extent, _ := fold.Args[0].Const()
		indexes, want = append(indexes, fold.Loop.Index), append(want, want[len(want)-1]*extent)
	}
	if strides := s.strides(n, indexes...); strides != nil {
		p.direct, p.pitch = s.whole() && p.single() && slices.Equal(strides[1:], want[:len(s.folds)]), strides[0]
		return
	}
	split := s.schedule.Axes[p.loop.Axis]
	if padded := p.extent.Node.Affine().MultipleOf(across) || split.Adjacent && split.Tile%across == 0; padded && p.elem == ir.F16A && !s.foreign(p.spread)(n) {
		cells := lineCells(s.r, ir.Value{}, s.r.Int(0), s.places(p, lane(s.r).Rem(p.width/across), s.r.Int(0)))
		if !slices.ContainsFunc(cells, func(c cell) bool { return c.value.Node.Op != ir.OpLoad }) {
			p.elem = ir.F16AT
		}
	}
}

// halves is a word of two f16. If they are neighbours in an input it is loaded as it is.
func halves(r *ir.Rewriter, low, high ir.Value) ir.Value {
	a, b := low.Node, high.Node
	if a.Op == ir.OpLoad && b.Op == ir.OpLoad && a.Elem == ir.F16 && b.Elem == ir.F16 && a.Buffer == b.Buffer && r.Value(a.Args[0]).Add(2).Node == b.Args[0] {
		return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: a.Buffer, Elem: ir.I32}, r.Value(a.Args[0]))
	}
	return r.Emit(ir.Node{Op: ir.OpHalves}, low, high)
}
