package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// group makes a sum of byte products that has the lanes into a sum of fours, and a sum of the rest. A lane then reads a
// word at a time, and [dot] finds a short sum that it can take.
func group(k *ir.Kernel, s Schedule, t Target) ir.Rule {
	const quad = 4
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpLoop || t.Dot == DotNone || s.Axes[n.Loop.Axis].Lanes <= 1 || !addsByteProducts(k, n) {
			return false
		}
		sum, zeros := r.Int(0), []ir.Value{r.Int(0)}
		if n.Loop.Kind == ir.Fold {
			sum = r.Image(n.Args[1])
		}
		term := func(i ir.Value) ir.Value { return r.Fork().Iteration(n.Loop, i, zeros)[0] }
		c := newCourse(r, &ir.Loop{Axis: n.Loop.Axis, Kind: ir.Fold}, r.Image(n.Args[0]))
		sums := c.leg(quad, []ir.Value{sum}, func(first ir.Value, sums []ir.Value) []ir.Value {
			return []ir.Value{sums[0].Add(r.Sum(derived(n.Loop.Axis, "quad"), quad, func(i ir.Value) ir.Value { return term(first.Add(i)) }))}
		})
		c.loop.Axis = derived(n.Loop.Axis, "rest")
		r.BindAll(n.Loop.Results, c.leg(1, sums, func(i ir.Value, sums []ir.Value) []ir.Value { return []ir.Value{sums[0].Add(term(i))} }))
		return true
	}
}

// addsByteProducts reports whether the loop n only adds up products of two bytes, which come from consecutive bytes of inputs.
func addsByteProducts(k *ir.Kernel, n *ir.Node) bool {
	if n.Loop.Kind == ir.Parallel || !isSum(n) || n.Loop.Next[0].Type != ir.Int {
		return false
	}
	moves := dependsOn(k, is(n.Loop.Index))
	for _, inner := range n.Loop.Body {
		if inner.Type == ir.Void || inner.Op.Loads() && (inner.Elem.Size() != 1 || readsWritable(inner) || !contiguous(inner, n.Loop.Index, moves)) {
			return false
		}
	}
	sum := n.Loop.Next[0].Affine()
	terms := slices.DeleteFunc(sum.Terms, func(term ir.Term) bool { return slices.Contains(n.Loop.Carried, term.Node) })
	if len(terms) != 1 || sum.Const != 0 || terms[0].Factor != 1 || terms[0].Node.Op != ir.OpMul {
		return false
	}
	return isByte(terms[0].Node.Args[0].Range) && isByte(terms[0].Node.Args[1].Range)
}

func isByte(r ir.Range) bool { return r.Within(-128, 127) || r.Within(0, 255) }
