package machine

import (
	"iter"

	"github.com/crown/crown/ir"
)

// advance adds a term that is computed in vectors to a pointer, or adds to a pointer that has such a term. The terms that
// differ between lanes add up in the pointer's vector, and the others in its scalar.
func (s *selector) advance(n *ir.Node) {
	from, term := n.Args[0], n.Args[1]
	if s.pointer[term.ID] {
		from, term = term, from
	}
	base, offsets := s.scalarReg(from), s.vectors[from]
	switch {
	case !s.varying[term]:
		base = s.scalarOp(s.here(), ir.OpAdd, base, s.scalarOrImm(term))
	case s.varying[from]:
		offsets = s.vectorOp(s.here(), ir.OpAdd, ir.Int, offsets, s.vector(term))
	default:
		offsets = s.vector(term)
	}
	s.scalars[n], s.vectors[n] = base, offsets
}

// address is the memory of an access, but for any offsets in its pointer's vector.
func (s *selector) address(n *ir.Node) Operand {
	return Operand{Reg: s.scalarReg(n.Args[0]).Reg, Imm: int64(n.Imm), Memory: true, Elem: n.Elem, Uniform: s.uniform(n)}
}

// offsets returns how far each lane's element is from an access's address.
func (s *selector) offsets(n *ir.Node) Operand {
	switch pointer := n.Args[0]; {
	case !s.varying[pointer]:
		return s.ramp(n.Stride)
	case n.Stride == 0:
		return s.vectors[pointer]
	default:
		return s.vectorOp(s.here(), ir.OpAdd, ir.Int, s.vectors[pointer], s.ramp(n.Stride))
	}
}

func (s *selector) ramp(stride int32) Operand {
	if _, ok := s.ramps[stride]; !ok {
		s.ramps[stride] = s.vectorOp(0, ir.OpMul, ir.Int, s.vectorOp(0, ir.OpLane, ir.Int), s.constant(stride))
	}
	return s.ramps[stride]
}

func (s *selector) load(n *ir.Node) Operand {
	masked, size := n.Op == ir.OpLoadIf, n.Elem.Size()
	switch {
	case !masked && (s.uniform(n) || s.contiguous(n)):
		return s.fresh(s.here(), Vector, s.address(n))
	case s.contiguous(n):
		return s.vectorOp(s.here(), ir.OpLoadIf, n.Type, s.address(n), s.vector(n.Args[1]))
	case size >= 4 && s.target.Gathers(0):
		return s.gather(n)
	case masked:
		s.failf(n, "cannot load %v in some lanes only, unless the elements are adjacent", n.Elem)
	}
	staged := s.stage(valueSlot, n.Elem)
	for lane, at := range s.elements(n) {
		s.emit(s.here(), move(element(staged, lane), s.fresh(s.here(), Scalar, at)))
	}
	return s.fresh(s.here(), Vector, staged)
}

func (s *selector) gather(n *ir.Node) Operand {
	var mask Operand
	if n.Op == ir.OpLoadIf {
		mask = s.vector(n.Args[1])
	} else {
		mask = s.constant(-1)
	}
	from, offsets := s.address(n), s.offsets(n)
	dst := s.fresh(s.here(), Vector, Operand{})
	return s.emit(s.here(), &Inst{Op: ir.OpLoadIf, Type: n.Type, Dst: dst, Src: []Operand{from, mask, offsets, dst}})
}

func (s *selector) store(n *ir.Node) {
	to, value := s.address(n), s.vector(n.Args[1])
	switch masked := n.Op == ir.OpStoreIf; {
	case masked && s.contiguous(n):
		s.emit(s.here(), &Inst{Op: n.Op, Type: n.Args[1].Type, Dst: to, Src: []Operand{value, s.vector(n.Args[2])}})
	case masked:
		s.failf(n, "cannot store %v in some lanes only, unless the elements are adjacent", n.Elem)
	case s.contiguous(n) || to.Uniform && n.Elem.Size() >= 4:
		s.emit(s.here(), move(to, value))
	case to.Uniform && n.Elem.Type() == ir.Int:
		s.emit(s.here(), move(to, s.fresh(s.here(), Scalar, value)))
	default:
		staged := s.stage(valueSlot, n.Elem)
		s.emit(s.here(), move(staged, value))
		for lane, at := range s.elements(n) {
			s.emit(s.here(), move(at, s.fresh(s.here(), Scalar, element(staged, lane))))
			if to.Uniform && s.exact { // Other kernels store every lane, since crowns are tied to the hashes of their code.
				break
			}
		}
	}
}

// elements yields each lane's element of an access, in order, for a scalar to load or store.
func (s *selector) elements(n *ir.Node) iter.Seq2[int, Operand] {
	return func(yield func(int, Operand) bool) {
		first, scattered := element(s.address(n), 0), s.varying[n.Args[0]]
		var offsets Operand
		if scattered {
			offsets = s.stage(offsetSlot, ir.I32)
			s.emit(s.here(), move(offsets, s.vectors[n.Args[0]]))
		}
		for lane := range s.program.Lanes {
			at := first
			at.Imm += int64(lane) * int64(n.Stride)
			if scattered {
				offset := s.fresh(s.here(), Scalar, element(offsets, lane))
				at.Reg = s.scalarOp(s.here(), ir.OpAdd, offset, Operand{Reg: first.Reg}).Reg
			}
			if !yield(lane, at) {
				return
			}
		}
	}
}

// stage returns a staging slot as a vector of elements.
func (s *selector) stage(n int, e ir.Elem) Operand {
	s.program.staging = max(s.program.staging, n+1)
	o := slot(n, s.program.Lanes)
	o.Elem = e
	return o
}

var integerOfSize = map[int]ir.Elem{1: ir.U8, 2: ir.U16, 4: ir.I32}

// element is one lane of a vector in memory, as an integer of its size.
func element(vector Operand, lane int) Operand {
	size := vector.Elem.Size()
	return Operand{Reg: vector.Reg, Imm: vector.Imm + int64(lane*size), Memory: true, Elem: integerOfSize[size], Uniform: true}
}
