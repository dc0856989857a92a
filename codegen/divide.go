package codegen

import (
	"math"

	"github.com/crown/crown/ir"
)

// divide multiplies by a reciprocal where lanes are divided by a constant, since no CPU has a vector division of integers.
func divide(k *ir.Kernel, _ Schedule, _ Target) ir.Rule {
	steering, varies := k.Steering(), dependsOn(k, func(n *ir.Node) bool { return n.Op == ir.OpLane })
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpDiv && n.Op != ir.OpRem || steering[n] && !varies(n) {
			return false
		}
		d, ok := n.Args[1].Const()
		if !ok {
			return false
		}
		x := r.Image(n.Args[0])
		q := divideSmall(x, d)
		if n.Op == ir.OpRem {
			q = x.Sub(q.Mul(d))
		}
		r.Bind(n, q)
		return true
	}
}

// divideSmall is [divideUnsigned] in one product, if the range leaves room for a reciprocal that is close enough.
func divideSmall(x ir.Value, d int) ir.Value {
	for shift, most := 0, x.Node.Range.Max; shift < 31; shift++ {
		reciprocal := (1<<shift + d - 1) / d
		if excess := int64(reciprocal*d - 1<<shift); most*excess < 1<<shift && most*int64(reciprocal) <= math.MaxInt32 {
			return x.Mul(reciprocal).Shr(shift)
		}
	}
	return divideUnsigned(x, d)
}
