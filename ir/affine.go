package ir

import (
	"cmp"
	"slices"
)

// Affine is an integer as a constant plus multiples of other nodes. The builder keeps every integer sum in this
// form, with the terms of outer loops first, so equal sums are one node and invariant parts leave their loops.
type Affine struct {
	Terms []Term
	Const int32
}

// Term is a multiple of a node that is itself no sum, multiple or constant.
type Term struct {
	Node   *Node
	Factor int32
}

// Affine takes an integer apart.
func (n *Node) Affine() Affine {
	a := Affine{Terms: make([]Term, 0, 4)}
	a.add(n, 1)
	a.Terms = slices.DeleteFunc(a.Terms, func(t Term) bool { return t.Factor == 0 })
	slices.SortFunc(a.Terms, func(s, t Term) int {
		return cmp.Or(cmp.Compare(s.Node.depth, t.Node.depth), cmp.Compare(s.Node.ID, t.Node.ID))
	})
	return a
}

func (a *Affine) add(n *Node, factor int32) {
	switch {
	case n.Op == OpConst:
		a.Const += n.Imm * factor
	case n.Op == OpAdd:
		a.add(n.Args[0], factor)
		a.add(n.Args[1], factor)
	case n.Op == OpMul && n.Args[1].Op == OpConst:
		a.add(n.Args[0], factor*n.Args[1].Imm)
	default:
		for i := range a.Terms {
			if a.Terms[i].Node == n {
				a.Terms[i].Factor += factor
				return
			}
		}
		a.Terms = append(a.Terms, Term{n, factor})
	}
}

// MultipleOf reports whether the sum is a multiple of m whatever its nodes' values.
func (a Affine) MultipleOf(m int) bool {
	return int(a.Const)%m == 0 && !slices.ContainsFunc(a.Terms, func(t Term) bool { return int(t.Factor)%m != 0 })
}

// Compose puts a sum together again. Its terms are in the order that [Node.Affine] gives.
func (b *Builder) Compose(a Affine) Value {
	var sum Value
	add := func(v Value) {
		if sum.Node != nil {
			v = b.placeBinary(OpAdd, sum, v)
		}
		sum = v
	}
	for _, t := range a.Terms {
		v := Value{b, t.Node}
		if t.Factor != 1 {
			v = b.placeBinary(OpMul, v, b.Int(int(t.Factor)))
		}
		add(v)
	}
	if a.Const != 0 || sum.Node == nil {
		add(b.Int(int(a.Const)))
	}
	return sum
}

// split writes the sum as high*m + low with low in [0, m), if the ranges prove that it can.
func (a Affine) split(m int32) (high, low Affine, ok bool) {
	low.Const = (a.Const%m + m) % m
	high.Const = (a.Const - low.Const) / m
	r := exactly(low.Const)
	for _, t := range a.Terms {
		if t.Factor%m == 0 {
			high.Terms = append(high.Terms, Term{t.Node, t.Factor / m})
		} else {
			low.Terms = append(low.Terms, t)
			r = r.plus(t.Node.Range.times(exactly(t.Factor)))
		}
	}
	return high, low, r.Within(0, int(m)-1)
}
