package machine

import (
	"math/bits"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
)

// Where things are in the argument block.
const (
	buffersAt = int64(unsafe.Offsetof(abi.Args{}.Buffers))
	paramsAt  = int64(unsafe.Offsetof(abi.Args{}.Params))
	spillAt   = int64(unsafe.Offsetof(abi.Args{}.Spill))
	scratchAt = int64(unsafe.Offsetof(abi.Args{}.Scratch))
)

func paramAt(n *ir.Node) int64 { return paramsAt + 8*int64(n.Imm) }

// scalarReg returns the scalar register that holds n, computing n first in its own loop if need be. Of a pointer
// it is the part that all lanes share, and of any other value that is computed in vectors it is lane 0.
func (s *selector) scalarReg(n *ir.Node) Operand {
	if _, ok := s.scalars[n]; !ok {
		s.scalars[n] = s.computeScalar(n)
	}
	return s.scalars[n]
}

func (s *selector) scalarOrImm(n *ir.Node) Operand {
	if c, ok := n.Const(); ok {
		return Operand{Imm: int64(c)}
	}
	return s.scalarReg(n)
}

func (s *selector) computeScalar(n *ir.Node) Operand {
	depth := s.depth[n.ID]
	switch {
	case !s.scalar[n.ID]:
		return s.fresh(depth, Scalar, s.vector(n, 0))
	case n.Op == ir.OpConst:
		return s.fresh(depth, Scalar, Operand{Imm: int64(n.Imm)})
	case n.Op == ir.OpParam:
		return s.fresh(depth, Scalar, Operand{Reg: Args, Imm: paramAt(n), Memory: true})
	case n.Op == ir.OpBase && n.Buffer.Access == ir.Scratch:
		return s.scalarOp(depth, ir.OpAdd, Operand{Reg: Args}, Operand{Imm: scratchAt + int64(n.Buffer.Slot)})
	case n.Op == ir.OpBase:
		return s.fresh(depth, Scalar, Operand{Reg: Args, Imm: buffersAt + 8*int64(n.Buffer.Slot), Memory: true})
	case n.Op == ir.OpLoad:
		return s.fresh(depth, Scalar, s.address(n, 0))
	}
	a, b := s.scalarReg(n.Args[0]), s.scalarOrImm(n.Args[1])
	switch n.Op {
	case ir.OpMin:
		return s.ifLess(depth, a, b, a, b)
	case ir.OpMax:
		return s.ifLess(depth, a, b, b, a)
	case ir.OpIfLess:
		return s.ifLess(depth, a, b, s.scalarOrImm(n.Args[2]), s.scalarOrImm(n.Args[3]))
	case ir.OpShr:
		if n.Args[0].Range.Min < 0 { // The high word has the sign, or what has wrapped round.
			a, b.Imm = s.scalarOp(depth, ir.OpShl, a, Operand{Imm: 32}), b.Imm+32
		}
	case ir.OpDiv:
		return s.quotient(depth, a, b.Imm)
	case ir.OpRem:
		if b.Imm&(b.Imm-1) == 0 {
			return s.scalarOp(depth, ir.OpAnd, a, Operand{Imm: b.Imm - 1})
		}
		return s.scalarOp(depth, ir.OpAdd, a, s.scalarOp(depth, ir.OpMul, s.quotient(depth, a, b.Imm), Operand{Imm: -b.Imm}))
	}
	return s.scalarOp(depth, n.Op, a, b)
}

func (s *selector) ifLess(depth int, a, b, yes, no Operand) Operand {
	dst := s.fresh(depth, Scalar, no)
	return s.emit(depth, &Inst{Op: ir.OpIfLess, Type: ir.Int, Dst: dst, Src: []Operand{a, b, yes, dst}})
}

// quotient divides a number below 2^31 by multiplying it with a reciprocal that is rounded up (Granlund and
// Montgomery, "Division by invariant integers using multiplication", theorem 4.2).
func (s *selector) quotient(depth int, a Operand, d int64) Operand {
	shift := int64(bits.Len64(uint64(d - 1)))
	if d&(d-1) != 0 {
		shift += 31
		a = s.scalarOp(depth, ir.OpMul, s.fresh(depth, Scalar, Operand{Imm: 1<<shift/d + 1}), a)
	}
	return s.scalarOp(depth, ir.OpShr, a, Operand{Imm: shift})
}

func (s *selector) scalarOp(depth int, op ir.Op, a, b Operand) Operand {
	in := &Inst{Op: op, Type: ir.Int, Dst: s.program.newReg(Scalar), Src: []Operand{a, b}}
	if len(s.target.Form(in).Tied) > 0 {
		in.Src[0] = s.emit(depth, move(in.Dst, a))
	}
	return s.emit(depth, in)
}
