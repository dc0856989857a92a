package codegen

import (
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

// A scale brings the factors of each place on a side into the range of f16, which ends at 65504 and loses bits below
// 2⁻¹⁴. It is a power of two, so it rounds nothing, and it holds for the whole sum, so it is undone once, at the end.
type scale struct {
	bounds         cells // [sharer][place]: none of the factors that a thread looked at has a greater magnitude
	inverses       cells // [place]
	width, sharers int
}

// at returns what a place's factors are multiplied by to put the greatest below 2¹⁵, and the inverse.
func (s *scale) at(place ir.Value) (shrink, grow ir.Value) {
	const mantissa, bias, top = 23, 127, 14
	bound := s.bounds.r.Reduce(ir.OpMax, "sharer", s.sharers, func(i ir.Value) ir.Value {
		return s.bounds.at(i.Mul(s.width).Add(place), ir.Float)
	})
	exponent := bound.Cast().Shr(mantissa).And(0xff).Sub(top).Max(1) // biased, and never that of a subnormal
	return exponent.Mul(-1).Add(2 * bias).Shl(mantissa).Cast(), exponent.Shl(mantissa).Cast()
}

// shrunk is v times a scale, if there is one. That goes to the outer loops' factors, which many weights share.
func shrunk(r *ir.Rewriter, v, shrink ir.Value) ir.Value {
	arg := func(i int) ir.Value { return r.Value(v.Node.Args[i]) }
	switch {
	case shrink.Node == nil:
		return v
	case v.Node.Op == ir.OpMul:
		return arg(0).Mul(shrink).Mul(arg(1))
	case v.Node.Op == ir.OpFMA:
		return arg(0).Mul(shrink).FMA(arg(1), arg(2).Mul(shrink))
	}
	return v.Mul(shrink)
}

// grow undoes a side's scale.
func (m *matrixTile) grow(sums []ir.Value, which int, s *scale) []ir.Value {
	load := ir.Node{Op: ir.OpLoad, Buffer: s.inverses.memory.Buffer, Elem: broadcasts[which][ir.Float]}
	m.touch(m.r, access{load.Buffer, false})
	return m.each(func(f fragment) ir.Value {
		return sums[f.index].Mul(m.r.Emit(load, m.sides[which].line(f.along[which]).Mul(4)))
	})
}

// measure goes through the sum ahead of time, and gives the panels their scales. One whose factors come from f16 has none.
func (s *stage) measure() (scales [2]*scale) {
	r := s.r
	for i, p := range s.panels {
		if slices.ContainsFunc(p.factors, func(n *ir.Node) bool { return n.Elem != ir.F16 }) {
			scales[i] = s.findBounds(p)
		}
	}
	for i, scale := range scales {
		if scale == nil {
			continue
		}
		p := s.panels[i]
		p.shrinks = map[ir.Value]ir.Value{}
		s.touch(r, access{scale.bounds.memory.Buffer, false})
		s.deal(r, p.width*s.depth/p.run, func(item, _ ir.Value) {
			place := item.Rem(p.width)
			shrink, grow := scale.at(place)
			p.shrinks[place] = shrink
			if item.Node.Range.Min < int64(p.width) {
				scale.inverses.setIf(below(r, item, r.Int(p.width), ir.Value{}), place, grow)
			}
		})
		s.pending = append(s.pending, access{scale.inverses.memory.Buffer, true})
	}
	return scales
}

// findBounds shares the iterations of the outermost fold out among the threads that each place can have.
func (s *stage) findBounds(p *panel) *scale {
	r, sharers := s.r, 1
	for 2*sharers*p.width <= s.size {
		sharers *= 2
	}
	scale := &scale{s.cells(r, "bounds", sharers*p.width), s.cells(r, "scales", p.width), p.width, sharers}
	s.deal(r, sharers*p.width, func(item, wanted ir.Value) {
		made := map[*ir.Node]ir.Value{p.loop.Index: p.index(item.Rem(p.width))}
		scale.bounds.setIf(wanted, item, s.bound(p, s.folds, r.Float(0), made, item.Div(p.width).Rem(sharers), sharers))
	})
	s.pending = append(s.pending, access{scale.bounds.memory.Buffer, true})
	return scale
}

// bound raises a bound to cover one sharer's iterations of the folds. A fold in which only the codes change takes just one.
func (s *stage) bound(p *panel, folds []*ir.Node, bound ir.Value, made map[*ir.Node]ir.Value, sharer ir.Value, sharers int) ir.Value {
	r := s.r
	if len(folds) == 0 {
		for _, n := range p.factors {
			bound = magnitude(r, n, s.at(made)).Max(bound)
		}
		return bound
	}
	n := folds[0]
	extent, moves, together := s.at(made)(n.Args[0]), dependsOn(s.kernel, is(n.Loop.Index)), 1
	if !slices.ContainsFunc(p.factors, func(factor *ir.Node) bool { return scalesMove(factor, moves) }) {
		extent = extent.Min(1)
	} else if len(folds) == 1 && extent.Node.Affine().MultipleOf(4) {
		together = 4 // for wide loads
	}
	runs := extent.Div(together)
	return r.Accumulate(n.Loop.Axis, runs.Add(sharers-1).Div(sharers), bound, func(step, bound ir.Value) ir.Value {
		for i := range together {
			inner := maps.Clone(made)
			inner[n.Loop.Index] = spread{width: sharers, first: step.Mul(sharers), extent: runs}.index(sharer).Mul(together).Add(i)
			bound = s.bound(p, folds[1:], bound, inner, r.Int(0), 1)
		}
		return bound
	})
}

func isCode(n *ir.Node) bool { return n.Op == ir.OpFloat && n.Args[0].Range.Within(-255, 255) }

// magnitude is at least |n|. A code's range stands for the code, so that of a quantized block only the scales are
// read. Codes use their range, and were they all tiny, f16 has room below for a bound that is a few bits loose.
func magnitude(r *ir.Rewriter, n *ir.Node, at func(*ir.Node) ir.Value) ir.Value {
	arg := func(i int) ir.Value { return magnitude(r, n.Args[i], at) }
	switch {
	case n.Op == ir.OpMul:
		return arg(0).Mul(arg(1))
	case n.Op == ir.OpFMA:
		return arg(0).FMA(arg(1), arg(2))
	case isCode(n):
		return r.Float(float64(max(n.Args[0].Range.Max, -n.Args[0].Range.Min)))
	}
	return at(n).Abs()
}

// scalesMove reports whether n's [magnitude] reads a value that moves.
func scalesMove(n *ir.Node, moves func(*ir.Node) bool) bool {
	if n.Op == ir.OpMul || n.Op == ir.OpFMA {
		return slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return scalesMove(a, moves) })
	}
	return !isCode(n) && moves(n)
}
