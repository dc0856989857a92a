package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// slice cuts each iteration of a sum into several, which share out the terms of the sums directly inside it:
//
//	Σ d(k)·Σ t(k, g)  becomes  Σ d(j/n)·Σ t(j/n, j%n·m + g),  where g now has m values, an nth as many.
//
// Split-K can then deal out less than an iteration, and its threads still meet only once.
func slice(_ *ir.Kernel, s Schedule, _ Target) ir.Rule {
	type part struct{ first, extent ir.Value }
	parts := map[*ir.Node]part{}
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop {
			return false
		}
		args := r.Images(n.Args)
		if p, ok := parts[n]; ok {
			r.BindAll(n.Loop.Results, r.Loop(*n.Loop, p.extent, args[1:], func(i ir.Value, carried []ir.Value) []ir.Value {
				return r.Iteration(n.Loop, p.first.Add(i), carried)
			}))
			return true
		}
		count, inner := s.slicing(n)
		if count == 1 {
			return false
		}
		r.BindAll(n.Loop.Results, r.Loop(*n.Loop, args[0].Mul(count), args[1:], func(j ir.Value, carried []ir.Value) []ir.Value {
			for _, sum := range inner {
				terms, _ := sum.Args[0].Const()
				parts[sum] = part{j.Rem(count).Mul(terms / count), r.Int(terms / count)}
			}
			return r.Iteration(n.Loop, j.Div(count), carried)
		}))
		return true
	}
}

// slicing returns how many slices the loop n gets, and the sums that they share out. The count must divide their lengths.
func (s Schedule) slicing(n *ir.Node) (count int, inner []*ir.Node) {
	if count = s.Axes[n.Loop.Axis].Slices; count > 1 {
		inner = innerSums(n)
	}
	if len(inner) == 0 {
		return 1, nil
	}
	for slices.ContainsFunc(inner, func(sum *ir.Node) bool { return int(sum.Args[0].Imm)%count != 0 }) {
		count--
	}
	return count, inner
}

// innerSums returns the folds directly inside n, if all that an iteration does is to add a multiple of each to one sum.
func innerSums(n *ir.Node) (inner []*ir.Node) {
	if n.Loop.Kind != ir.Fold || !isSum(n) || footprintOf(n).writes() {
		return nil
	}
	loopOf := map[*ir.Node]*ir.Node{}
	for _, m := range n.Loop.Body {
		if m.Op == ir.OpLoop && m.Loop.Kind == ir.Fold && isSum(m) && m.Args[0].Op == ir.OpConst {
			loopOf[m.Loop.Results[0]], inner = m, append(inner, m)
		}
	}
	isResult := func(v *ir.Node) bool { return loopOf[v] != nil }
	dependents := ir.Dependents([]*ir.Node{n}, isResult)
	varies := func(v *ir.Node) bool { return isResult(v) || dependents[v] }

	var linear func(v *ir.Node) bool
	product := func(x, y *ir.Node) bool { return !varies(x) && linear(y) || !varies(y) && linear(x) }
	linear = func(v *ir.Node) bool {
		switch sum := loopOf[v]; {
		case sum != nil:
			return linear(sum.Args[1]) && !reads(sum, varies)
		case v.Op == ir.OpAdd:
			return linear(v.Args[0]) && linear(v.Args[1])
		case v.Op == ir.OpMul:
			return product(v.Args[0], v.Args[1])
		case v.Op == ir.OpFMA:
			return product(v.Args[0], v.Args[1]) && linear(v.Args[2])
		}
		return isZero(v) || v == n.Loop.Carried[0]
	}
	if !linear(n.Loop.Next[0]) {
		return nil
	}
	return inner
}

// reads reports whether the body of the loop n uses a value from outside it that passes a test.
func reads(n *ir.Node, test func(*ir.Node) bool) bool {
	inside := definedIn(n)
	for m := range ir.Walk(n.Loop.Body) {
		if slices.ContainsFunc(m.Args, func(v *ir.Node) bool { return inside[v] == nil && test(v) }) {
			return true
		}
	}
	return false
}
