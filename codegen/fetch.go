package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// A cell is a word that this thread stores for a stage, if it meets the condition.
type cell struct {
	wanted, at, value ir.Value
	inLine            bool // and not a scalar
}

// post starts the cells that are plain copies, on a device that can, and returns the others.
func (s *stage) post(cells []cell) []cell {
	return slices.DeleteFunc(cells, func(c cell) bool {
		copies := s.async && c.wanted.Node == nil && c.value.Node.Op == ir.OpLoad && c.value.Node.Elem == ir.I32 && c.inLine
		if copies {
			s.r.Emit(ir.Node{Op: ir.OpPost, Buffer: s.arena, Elem: ir.I32}, c.at, c.value)
		}
		return copies
	})
}

func (s *stage) put(cells []cell) {
	for _, c := range cells {
		emitIf(s.r, ir.Node{Op: ir.OpStore, Buffer: s.arena, Elem: cellOf[c.value.Node.Type]}, c.wanted, c.at, c.value)
	}
}

// fetch computes this thread's share of one stage's operands, for the place of another.
func (s *stage) fetch(from, to ir.Value) (cells []cell) {
	for _, p := range s.panels {
		switch {
		case p.direct:
		case p.elem == ir.F16AT:
			cells = append(cells, s.fetchAcross(p, from, to)...)
		default:
			cells = append(cells, s.fetchAlong(p, from, to)...)
		}
	}
	return cells
}

// fetchAlong gives a thread a run of iterations at one place, which share their scales and their words of codes.
func (s *stage) fetchAlong(p *panel, from, to ir.Value) (cells []cell) {
	r, runs := s.r, s.depth/p.run
	s.deal(r, p.width*runs, func(item, wanted ir.Value) {
		place, run := item.Rem(p.width), item.Div(p.width).Rem(runs)
		var line []ir.Value
		for c := range p.run {
			i := run.Mul(p.run).Add(c)
			at := s.at(s.indexes(p, p.index(place), s.iterationOf(from, run, p.run, c)))
			for _, n := range p.factors {
				v := shrunk(r, at(n), p.shrinks[place])
				if p.masked {
					v = from.Mul(s.depth).Add(i).IfLess(s.total, v, r.Float(0))
				}
				line = append(line, v)
			}
			for _, n := range p.scalars {
				if s.copiesOf(n) > 1 {
					cells = append(cells, cell{wanted: wanted, at: s.scalarAt(p, n, to, i, place), value: at(n)})
				} else if c == 0 {
					cells = append(cells, cell{wanted: below(r, run, r.Int(1), wanted), at: s.scalarAt(p, n, to, i, place), value: at(n)})
				}
			}
		}
		cells = append(cells, lineCells(r, wanted, s.lineAt(p, to, place).Add(run.Mul(len(line)*p.size())), line)...)
	})
	return cells
}

// iterationOf is iteration c of one of a stage's runs. A short stage repeats its last run if it can, so that c stays known.
func (s *stage) iterationOf(number, run ir.Value, length, c int) ir.Value {
	if !s.total.Node.Affine().MultipleOf(length) {
		run, length, c = run.Mul(length).Add(c), 1, 0
	}
	return spread{width: s.depth / length, first: number.Mul(s.depth / length), extent: s.total.Div(length)}.index(run).Mul(length).Add(c)
}

// across is how many places of a transposed panel a thread copies at once.
const across = linePad / 2

// fetchAcross gives a thread a run of places in one iteration.
func (s *stage) fetchAcross(p *panel, from, to ir.Value) (cells []cell) {
	runs := p.width / across
	s.deal(s.r, s.depth*runs, func(item, wanted ir.Value) {
		run, i := item.Rem(runs), item.Div(runs).Rem(s.depth)
		cells = append(cells, lineCells(s.r, wanted, s.lineAt(p, to, i).Add(run.Mul(2*across)), s.places(p, run, s.iterationOf(from, i, 1, 0)))...)
	})
	return cells
}

// places computes a panel's one factor for a run of places. A ragged edge repeats its last run, which the caller has padded.
func (s *stage) places(p *panel, run, iteration ir.Value) (line []ir.Value) {
	runs := spread{width: p.width / across, first: p.first.Div(across), extent: p.extent.Add(across - 1).Div(across)}
	for c := range across {
		line = append(line, s.at(s.indexes(p, runs.index(run).Mul(across).Add(c), iteration))(p.factors[0]))
	}
	return line
}

// lineCells makes words of some consecutive factors.
func lineCells(r *ir.Rewriter, wanted, at ir.Value, line []ir.Value) (cells []cell) {
	for len(line) > 0 {
		word := line[0]
		if line = line[1:]; word.Node.Type == ir.Float {
			word, line = halves(r, word, line[0]), line[1:]
		}
		cells = append(cells, cell{wanted: wanted, at: at.Add(4 * len(cells)), value: word, inLine: true})
	}
	return cells
}
