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
	base, offsets := s.scalarReg(from), s.vectors[part{from, 0}]
	switch {
	case !s.varying[term]:
		base = s.scalarOp(s.here(), ir.OpAdd, base, s.scalarOrImm(term))
	case s.varying[from]:
		offsets = s.vectorOp(s.here(), ir.OpAdd, ir.Int, offsets, s.vector(term, 0))
	default:
		offsets = s.vector(term, 0)
	}
	s.scalars[n], s.vectors[part{n, 0}] = base, offsets
}

// address is where a half of the lanes begins an access, but for any offsets in its pointer's vector.
func (s *selector) address(n *ir.Node, half int) Operand {
	at := int64(n.Imm) + int64(half*s.program.Lanes/2)*int64(n.Stride)
	return Operand{Reg: s.scalarReg(n.Args[0]).Reg, Imm: at, Memory: true, Elem: n.Elem, Uniform: s.uniform(n)}
}

// mask returns an access's condition, in lanes as wide as its elements'.
func (s *selector) mask(n *ir.Node, half int) Operand {
	if n.Op == ir.OpLoad {
		return s.constant(-1)
	}
	condition := n.Args[len(n.Args)-1]
	if !n.Elem.Type().IsWide() {
		return s.vector(condition, 0)
	}
	p := part{condition, half}
	if _, ok := s.masks[p]; !ok {
		s.masks[p] = s.convert(s.depth[condition.ID], ir.Int, ir.Int64, half, s.vector(condition, 0))
	}
	return s.masks[p]
}

// offsets returns how far each lane's element is from the address of an access's lower half.
func (s *selector) offsets(n *ir.Node) Operand {
	switch pointer := n.Args[0]; {
	case !s.varying[pointer]:
		return s.ramp(n.Stride)
	case n.Stride == 0:
		return s.vector(pointer, 0)
	default:
		return s.vectorOp(s.here(), ir.OpAdd, ir.Int, s.vector(pointer, 0), s.ramp(n.Stride))
	}
}

func (s *selector) ramp(stride int32) Operand {
	if _, ok := s.ramps[stride]; !ok {
		s.ramps[stride] = s.vectorOp(0, ir.OpMul, ir.Int, s.vectorOp(0, ir.OpLane, ir.Int), s.constant(stride))
	}
	return s.ramps[stride]
}

func (s *selector) load(n *ir.Node, half int) Operand {
	masked := n.Op == ir.OpLoadIf
	switch {
	case !masked && (s.uniform(n) || s.contiguous(n)):
		return s.fresh(s.here(), Vector, s.address(n, half))
	case s.contiguous(n):
		return s.vectorOp(s.here(), n.Op, n.Type, s.address(n, half), s.mask(n, half))
	case n.Elem.Size() >= 4 && s.target.Gathers(0):
		return s.gather(n, half)
	case masked:
		s.failf(n, "cannot load %v in some lanes only, unless the elements are adjacent", n.Elem)
	}
	staged := s.stage(valueSlot, n.Elem)
	for i, at := range s.elements(n, half) {
		s.emit(s.here(), move(element(staged, i), s.fresh(s.here(), Scalar, at)))
	}
	return s.fresh(s.here(), Vector, staged)
}

func (s *selector) gather(n *ir.Node, half int) Operand {
	from, mask, offsets := s.address(n, 0), s.mask(n, half), s.offsets(n)
	if n.Type.IsWide() {
		offsets = s.convert(s.here(), ir.Int, ir.Int64, half, offsets)
	}
	dst := s.fresh(s.here(), Vector, Operand{})
	return s.emit(s.here(), &Inst{Op: ir.OpLoadIf, Type: n.Type, Dst: dst, Src: []Operand{from, mask, offsets, dst}})
}

func (s *selector) store(n *ir.Node) {
	s.storeHalf(n, 0)
	if n.Elem.Type().IsWide() && !s.uniform(n) {
		s.storeHalf(n, 1)
	}
}

func (s *selector) storeHalf(n *ir.Node, half int) {
	to, value := s.address(n, half), s.vector(n.Args[1], half)
	switch masked := n.Op == ir.OpStoreIf; {
	case masked && s.contiguous(n):
		s.emit(s.here(), &Inst{Op: n.Op, Type: n.Args[1].Type, Dst: to, Src: []Operand{value, s.mask(n, half)}})
	case masked:
		s.failf(n, "cannot store %v in some lanes only, unless the elements are adjacent", n.Elem)
	case s.contiguous(n) || to.Uniform && n.Elem.Size() >= 4:
		s.emit(s.here(), move(to, value))
	case to.Uniform && n.Elem.Type() == ir.Int:
		s.emit(s.here(), move(to, s.fresh(s.here(), Scalar, value)))
	default:
		staged := s.stage(valueSlot, n.Elem)
		s.emit(s.here(), move(staged, value))
		for i, at := range s.elements(n, half) {
			s.emit(s.here(), move(at, s.fresh(s.here(), Scalar, element(staged, i))))
			if to.Uniform {
				break
			}
		}
	}
}

// elements yields in order the elements that an access has for one register, for a scalar to load or store.
func (s *selector) elements(n *ir.Node, half int) iter.Seq2[int, Operand] {
	return func(yield func(int, Operand) bool) {
		first, scattered, count := element(s.address(n, half), 0), s.varying[n.Args[0]], s.program.Lanes
		if n.Elem.Type().IsWide() {
			count /= 2
		}
		var offsets Operand
		if scattered {
			offsets = s.stage(offsetSlot, ir.I32)
			s.emit(s.here(), move(offsets, s.vector(n.Args[0], 0)))
		}
		for i := range count {
			at := first
			at.Imm += int64(i) * int64(n.Stride)
			if scattered {
				offset := s.fresh(s.here(), Scalar, element(offsets, half*count+i))
				at.Reg = s.scalarOp(s.here(), ir.OpAdd, offset, Operand{Reg: first.Reg}).Reg
			}
			if !yield(i, at) {
				return
			}
		}
	}
}

// stage returns a staging slot as a vector of elements.
func (s *selector) stage(n int, e ir.Elem) Operand {
	s.program.staging, s.program.staged = max(s.program.staging, n+1), true
	o := slot(n, s.program.Lanes)
	o.Elem = e
	return o
}

var integerOfSize = map[int]ir.Elem{1: ir.U8, 2: ir.U16, 4: ir.I32, 8: ir.I64}

// element is one lane of a vector in memory, as an integer of its size.
func element(vector Operand, lane int) Operand {
	size := vector.Elem.Size()
	return Operand{Reg: vector.Reg, Imm: vector.Imm + int64(lane*size), Memory: true, Elem: integerOfSize[size], Uniform: true}
}
