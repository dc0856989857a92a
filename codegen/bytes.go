package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// dotChains lists the sums of byte products in a fold's body, each as its dot instructions in order.
func dotChains(fold *ir.Node) (chains [][]*ir.Node) {
	for _, n := range fold.Loop.Body {
		if n.Op != ir.OpDot4 {
			continue
		}
		i := slices.IndexFunc(chains, func(chain []*ir.Node) bool { return chain[len(chain)-1] == n.Args[2] })
		if i < 0 {
			i, chains = len(chains), append(chains, nil)
		}
		chains[i] = append(chains[i], n)
	}
	return chains
}

// multiplyBytes runs some nested folds in fragments. The matrix unit takes the dot instructions in the last, and whatever
// scales and adds their sums is done to whole fragments, with scalars from the stage.
func (m *matrixTile) multiplyBytes(folds []*ir.Node) []ir.Value {
	fold := folds[len(folds)-1]
	var words [2][]*ir.Node
	for _, dot := range slices.Concat(dotChains(fold)...) {
		a, b := m.bySide(dot)
		words[0], words[1] = append(words[0], a), append(words[1], b)
	}
	s := m.newStage(folds, words, [2]ir.Elem{ir.I8A, ir.I8B})
	if extent, _ := fold.Args[0].Const(); len(folds) > 1 && extent%s.depth != 0 {
		m.r.Failf("axis %s has %d iterations, which are not whole stages of %d", fold.Loop.Axis, extent, s.depth)
	}
	seen := map[*ir.Node]bool{}
	for _, n := range folds {
		s.findScalars(n.Loop.Next, seen)
	}
	m.stage = s
	defer func() { m.stage = nil }()
	s.layOut()
	s.prime()
	return s.carry(folds, m.r.Int(0), m.zeros(ir.FragmentC))
}

// findScalars gives the panels the values of one side that the nodes are made of.
func (s *stage) findScalars(nodes []*ir.Node, seen map[*ir.Node]bool) {
	for _, n := range nodes {
		if seen[n] || isZero(n) {
			continue
		}
		switch seen[n] = true; {
		case !s.mixed(n):
			p := s.panels[s.sideOf(n)]
			p.scalars = append(p.scalars, n)
		case n.Op == ir.OpDot4:
			s.findScalars(n.Args[2:], seen)
		default:
			s.findScalars(n.Args, seen)
		}
	}
}

// carry takes fragments through the first of the folds. done counts how often it has run before.
func (s *stage) carry(folds []*ir.Node, done ir.Value, start []ir.Value) []ir.Value {
	n, extent := folds[0], s.at(map[*ir.Node]ir.Value{})(folds[0].Args[0])
	if len(folds) > 1 {
		return s.loop(n, extent, start, func(i ir.Value, carried []ir.Value) []ir.Value {
			s.bind(n.Loop.Carried, carried)
			inner := folds[1]
			s.bind(inner.Loop.Results, s.carry(folds[1:], done.Mul(extent).Add(i), s.values(inner.Args[1:]...)))
			return s.values(n.Loop.Next...)
		})
	}
	stages := extent.Add(s.depth - 1).Div(s.depth)
	results := s.loop(n, stages, start, func(i ir.Value, carried []ir.Value) []ir.Value {
		count := s.r.Int(s.depth)
		if !s.whole() {
			count = extent.Sub(i.Mul(s.depth)).Min(s.depth)
		}
		s.step(done.Mul(stages).Add(i), func() { // Written out, the iterations' products would all be live at once.
			carried = s.r.Fold(n.Loop.Axis, count, carried, func(i ir.Value, carried []ir.Value) []ir.Value {
				s.iteration = i
				s.bind(n.Loop.Carried, carried)
				return s.values(n.Loop.Next...)
			})
		})
		return carried
	})
	s.number = done.Add(1).Mul(stages).Sub(1) // The enclosing folds' scalars come from the last stage.
	return results
}

// multiplyChain is a fragment of the sum that ends with the dot instruction n.
func (s *stage) multiplyChain(n *ir.Node, f fragment) ir.Value {
	word := 0
	for _, chain := range dotChains(s.folds[len(s.folds)-1]) {
		if chain[len(chain)-1] != n {
			word += len(chain)
			continue
		}
		sum, first := s.value(chain[0].Args[2], f), s.iteration.Mul(len(s.panels[0].factors)).Add(word).Mul(4)
		for k := 0; k < 4*len(chain); k += s.shape.K {
			sum = s.r.Emit(ir.Node{Op: ir.OpMMA}, s.operand(0, f, first.Add(k)), s.operand(1, f, first.Add(k)), sum)
		}
		return sum
	}
	s.r.Failf("axis %s does not have all of the sum's byte products, so the matrix unit cannot take it", s.fold().Axis)
	return ir.Value{}
}
