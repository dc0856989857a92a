package codegen

import (
	"math"
	"math/bits"

	"github.com/crown/crown/ir"
)

// legalize spells out the cases of an op on which instructions disagree, unless the description's ranges rule them out.
//
// It leaves alone a division that makes an address or an extent. There a negative dividend is as much the caller's fault
// as an index out of bounds, and later passes must be able to cancel the division.
func legalize(k *ir.Kernel, _ Schedule, _ Target) ir.Rule {
	steering := k.Steering()
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if len(n.Args) == 0 {
			return false
		}
		args, first, last := r.Images(n.Args), n.Args[0].Range, n.Args[len(n.Args)-1].Range
		unusual, shifts := !steering[n] && (first.Min < 0 || last.Min < 1), n.Op == ir.OpShl || n.Op == ir.OpShr
		switch {
		case n.Op == ir.OpLoop && mayBeNegative(n.Args[0]):
			r.BindAll(n.Loop.Results, r.Loop(*n.Loop, atLeastZero(r, args[0]), args[1:], func(i ir.Value, carried []ir.Value) []ir.Value {
				return r.Iteration(n.Loop, i, carried)
			}))
		case shifts && n.Args[1].Type == ir.Int64:
			r.Bind(n, args[1].Shr(6).IfLess(1, r.Emit(*n, args[0], args[1].And(63)), r.Int64(0)))
		case n.Type != ir.Int:
			return false
		case n.Op == ir.OpDiv && unusual:
			r.Bind(n, quotient(args[0], args[1]))
		case n.Op == ir.OpRem && unusual:
			r.Bind(n, args[0].Sub(quotient(args[0], args[1]).Mul(args[1])))
		case shifts && !last.Within(0, 31):
			r.Bind(n, args[1].Shr(5).IfLess(1, r.Emit(*n, args[0], args[1].And(31)), r.Int(0)))
		case n.Op == ir.OpLookup && n.Imm == 0 && !first.Within(0, len(n.Table)-1):
			r.Bind(n, r.Emit(*n, args[0].Max(0).Min(len(n.Table)-1)))
		case n.Op == ir.OpRound:
			r.Bind(n, saturate(r, args[0]))
		default:
			return false
		}
		return true
	}
}

// mayBeNegative reports whether an extent can be below 0. Its range alone would say so of any sum or product of sizes,
// but an extent must not wrap round, nor divide a negative number.
func mayBeNegative(n *ir.Node) bool {
	if n.Range.Min >= 0 {
		return false
	}
	switch n.Op {
	case ir.OpAdd, ir.OpMul, ir.OpMin:
		return mayBeNegative(n.Args[0]) || mayBeNegative(n.Args[1])
	case ir.OpMax, ir.OpAnd:
		return mayBeNegative(n.Args[0]) && mayBeNegative(n.Args[1])
	case ir.OpIfLess:
		return mayBeNegative(n.Args[2]) || mayBeNegative(n.Args[3])
	case ir.OpShl, ir.OpShr:
		return mayBeNegative(n.Args[0])
	}
	return n.Op != ir.OpDiv && n.Op != ir.OpRem
}

// atLeastZero clamps an extent, which later passes divide as an unsigned number. It stays a multiple of what it was, so
// that its loop can be unrolled as before.
func atLeastZero(r *ir.Rewriter, extent ir.Value) ir.Value {
	sum := extent.Node.Affine()
	factor := int(sum.Const)
	for _, term := range sum.Terms {
		for next := int(term.Factor); next != 0; {
			factor, next = next, factor%next
		}
	}
	factor = max(factor, -factor, 1)
	for i := range sum.Terms {
		sum.Terms[i].Factor /= int32(factor)
	}
	sum.Const /= int32(factor)
	return r.Compose(sum).Max(0).Mul(factor)
}

// saturate rounds only what fits an int32.
func saturate(r *ir.Rewriter, x ir.Value) ir.Value {
	const greatest = 1<<31 - 128 // of the floats that fit
	rounded := x.Abs().IfLess(1<<31, x, r.Float(0)).Round()
	return r.Float(greatest).IfLess(x, r.Int(math.MaxInt32), x.IfLess(-greatest, r.Int(math.MinInt32), rounded))
}

// quotient divides magnitudes, and restores the sign. The least int32 is its own negative, and stands for 2³¹.
func quotient(a, b ir.Value) ir.Value {
	negateIf := func(sign, v ir.Value) ir.Value { return sign.IfLess(0, v.Mul(-1), v) }
	if d, ok := b.Node.Const(); ok && d > 0 {
		return negateIf(a, divideUnsigned(negateIf(a, a), d))
	}
	// The dividend is lowered by one if it is negative, so that it fits. What that takes from the quotient is given back.
	negative, size := a.Shr(31), negateIf(b, b)
	dividend, divisor := negateIf(a, a).Sub(negative), size.Max(1)
	q := dividend.Div(divisor)
	q = dividend.Sub(q.Mul(divisor)).Add(negative).IfLess(divisor, q, q.Add(1))
	both := size.And(negateIf(a, a)).Shr(31) // 1 if both are 2³¹
	return negateIf(a.Xor(b), size.IfLess(1, both, q))
}

// divideUnsigned divides a number of up to 2³¹ by multiplying it with a reciprocal that is rounded up (Granlund and
// Montgomery, "Division by invariant integers using multiplication", theorem 4.2). Lanes have no wider product, so the
// high word is put together from halves.
func divideUnsigned(n ir.Value, d int) ir.Value {
	shift := bits.Len(uint(d - 1))
	if d&(d-1) == 0 {
		return n.Shr(shift)
	}
	const half = 1<<16 - 1
	m := 1<<(31+shift)/d + 1
	high, low := n.Shr(16), n.And(half)
	middle := high.Mul(m & half).Add(low.Mul(m & half).Shr(16))
	carry := middle.And(half).Add(low.Mul(m >> 16)).Shr(16)
	return high.Mul(m >> 16).Add(middle.Shr(16)).Add(carry).Shr(shift - 1)
}
