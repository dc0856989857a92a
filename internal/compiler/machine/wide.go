package machine

import (
	"iter"
	"slices"

	"github.com/crown/crown/ir"
)

// A part is one register's worth of a value.
type part struct {
	node *ir.Node
	half int
}

// halves is how many registers a value takes.
func (s survey) halves(n *ir.Node) int {
	if n.Type.IsWide() && s.varying[n] && !s.mirrored[n.ID] {
		return 2
	}
	return 1
}

// mirrors reports whether a reduction across the lanes has joined the halves of n, which then share a register.
func (s survey) mirrors(n *ir.Node) bool {
	if !n.Type.IsWide() || n.Op.Loads() {
		return false
	}
	if commutes := n.Op == ir.OpAdd || n.Type == ir.Int64 && (n.Op == ir.OpMin || n.Op == ir.OpMax); commutes {
		if other := n.Args[1]; other.Op == ir.OpShuffle && int(other.Imm) == s.lanes/2 && other.Args[0] == n.Args[0] {
			return true
		}
	}
	return !slices.ContainsFunc(n.Args, func(a *ir.Node) bool { return s.varying[a] && !s.mirrored[a.ID] })
}

// part is the part of n that has a half of the lanes.
func (s survey) part(n *ir.Node, half int) part { return part{n, half % s.halves(n)} }

// parts yields all parts of the values, each with its value's index.
func (s survey) parts(nodes []*ir.Node) iter.Seq2[int, part] {
	return func(yield func(int, part) bool) {
		for i, n := range nodes {
			for half := range s.halves(n) {
				if !yield(i, part{n, half}) {
					return
				}
			}
		}
	}
}

// wide selects the ops on 64 bits that are not simply one instruction for each half.
func (s *selector) wide(n *ir.Node, half int) (_ Operand, ok bool) {
	arg := func(i int) Operand { return s.vector(n.Args[i], half) }
	op := func(op ir.Op, src ...Operand) Operand { return s.vectorOp(s.here(), op, ir.Int64, src...) }
	word := Operand{Imm: 32}
	switch {
	case n.Op == ir.OpConvert && n.Type.IsWide():
		return s.convert(s.here(), n.Args[0].Type, n.Type, half, arg(0)), true
	case n.Op == ir.OpConvert:
		return s.convert(s.here(), n.Args[0].Type, n.Type, 0, arg(0), s.vector(n.Args[0], 1)), true
	case n.Op == ir.OpJoin:
		raised := func(i int) Operand { return op(ir.OpShl, s.convert(s.here(), ir.Int, ir.Int64, half, arg(i)), word) }
		return op(ir.OpOr, op(ir.OpShr, raised(0), word), raised(1)), true
	case n.Op == ir.OpShuffle && n.Type.IsWide():
		lanes := int32(s.program.Lanes / 2)
		v := s.vector(n.Args[0], half^int(n.Imm/lanes))
		if n.Imm%lanes != 0 {
			v = s.emit(s.here(), &Inst{Op: n.Op, Type: ir.Int, Imm: 2 * (n.Imm % lanes), Dst: s.program.newReg(Vector), Src: []Operand{v}})
		}
		return v, true
	case n.Type != ir.Int64:
	case n.Op == ir.OpMin:
		return op(ir.OpIfLess, arg(0), arg(1), arg(0), arg(1)), true
	case n.Op == ir.OpMax:
		return op(ir.OpIfLess, arg(0), arg(1), arg(1), arg(0)), true
	case n.Op == ir.OpMul:
		a, b := arg(0), arg(1)
		crossed := op(ir.OpAdd, op(ir.OpMul, op(ir.OpShr, a, word), b), op(ir.OpMul, a, op(ir.OpShr, b, word)))
		return op(ir.OpAdd, op(ir.OpMul, a, b), op(ir.OpShl, crossed, word)), true
	}
	return Operand{}, false
}

func (s *selector) convert(depth int, from, to ir.Type, half int, src ...Operand) Operand {
	return s.emit(depth, &Inst{Op: ir.OpConvert, Type: from, To: to, Imm: int32(half), Dst: s.program.newReg(Vector), Src: src})
}

// divide goes by way of 64-bit floats, as no target divides vectors of integers. With 22 bits to spare, rounding never
// carries a quotient over to the next integer.
func (s *selector) divide(n *ir.Node) Operand {
	depth, a, b := s.here(), s.vector(n.Args[0], 0), s.vector(n.Args[1], 0)
	if d, ok := n.Args[1].Const(); ok && d&(d-1) == 0 { // It is a remainder, since the quotient would be a shift.
		return s.vectorOp(depth, ir.OpAnd, ir.Int, a, s.constant(int32(d-1)))
	}
	quotient := func(half int) Operand {
		dividend, divisor := s.convert(depth, ir.Int, ir.Float64, half, a), s.convert(depth, ir.Int, ir.Float64, half, b)
		return s.vectorOp(depth, ir.OpDiv, ir.Float64, dividend, divisor)
	}
	lower := quotient(0)
	upper := lower
	if s.varying[n] {
		upper = quotient(1)
	}
	q := s.convert(depth, ir.Float64, ir.Int, 0, lower, upper)
	if n.Args[1].Range.Min < 1 {
		q = s.vectorOp(depth, ir.OpIfLess, ir.Int, b, s.constant(1), s.constant(0), q)
	}
	if n.Op == ir.OpDiv {
		return q
	}
	product := s.vectorOp(depth, ir.OpMul, ir.Int, q, b)
	return s.vectorOp(depth, ir.OpAdd, ir.Int, a, s.vectorOp(depth, ir.OpMul, ir.Int, product, s.constant(-1)))
}
