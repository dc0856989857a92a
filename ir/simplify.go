package ir

import (
	"math/bits"
	"slices"
)

// simplify returns something simpler than n with the same value, if it knows of one. It never touches float
// arithmetic, whose order is the description's to say.
func (b *Builder) simplify(n *Node) (Value, bool) {
	if n.Op == OpCast && n.Args[0].Op == OpCast {
		return Value{b, n.Args[0].Args[0]}, true
	}
	if n.Op == OpIfLess {
		x, knowsX := n.Args[0].Const()
		y, knowsY := n.Args[1].Const()
		if knowsX && knowsY {
			return Value{b, choose(x < y, n.Args[2], n.Args[3])}, true
		}
	}
	if n.Type != Int || !n.Op.isArithmetic() {
		return Value{}, false
	}
	if !slices.ContainsFunc(n.Args, func(a *Node) bool { return a.Op != OpConst }) {
		var args [4]uint32
		for i, a := range n.Args {
			args[i] = uint32(a.Imm)
		}
		c, err := evaluate32(n, &args)
		if err != nil {
			b.Failf("%v", err)
		}
		return b.Int(int(c)), true
	}
	if commutes := n.Op == OpMul || n.Op == OpAnd || n.Op == OpOr || n.Op == OpXor; commutes && n.Args[0].Op == OpConst {
		n.Args[0], n.Args[1] = n.Args[1], n.Args[0]
	}
	if n.Op == OpAdd || n.Op == OpMul && n.Args[1].Op == OpConst {
		return b.Compose(n.Affine()), true
	}
	if len(n.Args) == 2 && n.Args[1].Op == OpConst {
		return b.withConstant(n.Op, Value{b, n.Args[0]}, int(n.Args[1].Imm))
	}
	return Value{}, false
}

func (b *Builder) withConstant(op Op, x Value, c int) (Value, bool) {
	if v, ok := b.intoTable(op, x.Node, c); ok {
		return v, true
	}
	switch op {
	case OpDiv, OpRem:
		return b.divide(op, x, c)
	case OpOr, OpShr:
		return x, c == 0
	case OpShl:
		return b.shiftLeft(x, c)
	case OpAnd:
		if x.Node.Op == OpAnd && x.Node.Args[1].Op == OpConst {
			return Value{b, x.Node.Args[0]}.And(c & int(x.Node.Args[1].Imm)), true
		}
		return x, c == -1 || c&(c+1) == 0 && x.Node.Range.Within(0, c)
	case OpXor:
		// Flipping low bits leaves an aligned base alone, which lets a load across lanes see its neighbours.
		for m := 1 << bits.Len32(uint32(c)); c > 0 && m <= 128; m *= 2 {
			if high, low, ok := x.Node.Affine().split(int32(m)); ok && (len(high.Terms) > 0 || high.Const != 0) {
				return b.Compose(high).Mul(m).Add(b.Compose(low).Xor(c)), true
			}
		}
		return x, c == 0
	}
	return Value{}, false
}

// shiftLeft moves a bit field with one shift and one mask, however it was extracted.
func (b *Builder) shiftLeft(x Value, c int) (Value, bool) {
	if n := x.Node; c > 0 && (n.Op == OpAnd || n.Op == OpShr) && n.Args[1].Op == OpConst {
		inner, d := Value{b, n.Args[0]}, int(n.Args[1].Imm)
		switch {
		case n.Op == OpAnd:
			return inner.Shl(c).And(d << c), true
		case d >= c:
			return inner.Shr(d - c).And(-1 << c), true
		default:
			return inner.Shl(c - d).And(-1 << c), true
		}
	}
	return x, c == 0
}

// divide cancels the largest factor of d that it can. It is what turns row/16 and row%16 back into a panel and a
// lane once a schedule has split the row.
func (b *Builder) divide(op Op, x Value, d int) (Value, bool) {
	if d < 1 {
		b.Failf("%v by %d", op, d)
	}
	if x.Node.Range.Min < 0 && !b.lowering {
		return Value{}, false
	}
	sum := x.Node.Affine()
	for m := min(d, 1<<12); m > 1 || m == d; m-- {
		if d%m != 0 {
			continue
		}
		high, low, ok := sum.split(int32(m))
		switch {
		case !ok:
		case op == OpDiv && m == d:
			return b.Compose(high), true
		case op == OpDiv:
			return b.Compose(high).Div(d / m), true
		case m == d:
			return b.Compose(low), true
		default:
			return b.Compose(high).Rem(d / m).Mul(m).Add(b.Compose(low)), true
		}
	}
	return Value{}, false
}
