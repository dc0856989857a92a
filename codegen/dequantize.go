package codegen

import (
	"math/bits"
	"slices"

	"github.com/crown/crown/ir"
)

// dequantize multiplies out the sums that the schedule marks:
//
//	acc + a·b·Σ u·v  becomes  acc + Σ (a·u)·(b·v)
//
// where a and u belong to one parallel axis, and b and v to another. The inner sums become folds that hand one
// accumulator along, which is the shape that a staged tile wants, and a float-only matrix unit too.
func dequantize(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	inside := false
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if inside || n.Op != ir.OpLoop || !s.Axes[n.Loop.Axis].Dequantize {
			return inside && n.Op == ir.OpAssume // what it says of an integer sum is of no more use
		}
		if !isSum(n) || n.Loop.Next[0].Type != ir.Float {
			r.Failf("axis %s is not one sum of floats, so it cannot be dequantized", n.Loop.Axis)
		}
		e := expander{loopOf: resultLoops(n)}
		for axis := range ir.Walk(k.Body) {
			if axis.Op == ir.OpLoop && axis.Loop.Kind == ir.Parallel {
				e.axes = append(e.axes, dependsOn(k, is(axis.Loop.Index)))
			}
		}
		if len(e.axes) > 2 { // Those between the outermost and the innermost, such as an expert, are a batch that both factors move with.
			e.axes = slices.Delete(e.axes, 1, len(e.axes)-1)
		}
		inside = true
		r.Bind(n.Loop.Results[0], e.loop(r, n, nil, r.Image(n.Args[1])))
		inside = false
		return true
	}
}

// isSum reports whether the loop n adds up one value and does nothing else.
func isSum(n *ir.Node) bool {
	if len(n.Loop.Next) != 1 {
		return false
	}
	if n.Loop.Kind == ir.Reduce {
		return n.Loop.Combine == ir.OpAdd
	}
	op, _ := combiner(n, 0)
	return op == ir.OpAdd
}

type expander struct {
	axes   []func(*ir.Node) bool
	loopOf map[*ir.Node]*ir.Node
	sums   []*ir.Node // the carried values that the accumulator stands for
}

// owners has a bit for each parallel axis that n depends on.
func (e expander) owners(n *ir.Node) (set uint) {
	for i, depends := range e.axes {
		if depends(n) {
			set |= 1 << i
		}
	}
	return set
}

func (e expander) mixed(n *ir.Node) bool { return bits.OnesCount(e.owners(n)) > 1 }

// loop is acc plus each of the loop's terms times the factors.
func (e expander) loop(r *ir.Rewriter, n *ir.Node, factors []*ir.Node, acc ir.Value) ir.Value {
	e.sums = slices.Concat(e.sums, n.Loop.Carried)
	return r.Accumulate(n.Loop.Axis, r.Image(n.Args[0]), acc, func(i, acc ir.Value) ir.Value {
		body := r.Fork()
		body.Iteration(n.Loop, i, r.Images(n.Args[1:])) // for the factors' sake; the rest is pruned
		return e.add(body, acc, append(slices.Clip(factors), n.Loop.Next[0]))
	})
}

// add is acc plus the product of the factors.
func (e expander) add(r *ir.Rewriter, acc ir.Value, factors []*ir.Node) ir.Value {
	if slices.ContainsFunc(factors, func(n *ir.Node) bool { return isZero(n) || slices.Contains(e.sums, n) }) {
		return acc
	}
	// A value on its way from a carried sum has to be opened even if it belongs to a single axis.
	at := slices.IndexFunc(factors, func(n *ir.Node) bool { return e.mixed(n) || e.carries(n) })
	if at < 0 {
		return e.product(r, acc, factors)
	}
	n, others := factors[at], slices.Concat(factors[:at], factors[at+1:])
	times := func(nodes ...*ir.Node) []*ir.Node { return slices.Concat(others, nodes) }
	switch inner := e.loopOf[n]; {
	case n.Op == ir.OpMul || n.Op == ir.OpFloat:
		return e.add(r, acc, times(n.Args...))
	case n.Op == ir.OpAdd:
		return e.add(r, e.add(r, acc, times(n.Args[0])), times(n.Args[1]))
	case n.Op == ir.OpFMA:
		return e.add(r, e.add(r, acc, times(n.Args[2])), times(n.Args[:2]...))
	case inner != nil && isSum(inner):
		if inner.Loop.Kind == ir.Fold {
			acc = e.add(r, acc, times(inner.Args[1]))
		}
		return e.loop(r, inner, others, acc)
	}
	return e.product(r, acc, factors)
}

// carries reports whether one of the carried sums is among n's addends.
func (e expander) carries(n *ir.Node) bool {
	switch inner := e.loopOf[n]; {
	case n.Op == ir.OpAdd:
		return slices.ContainsFunc(n.Args, e.carries)
	case n.Op == ir.OpFMA:
		return e.carries(n.Args[2])
	case inner != nil:
		return slices.ContainsFunc(inner.Args[1:], e.carries)
	}
	return slices.Contains(e.sums, n)
}

// product multiplies each side's factors in order, the outer loops' first so that their products leave the inner.
func (e expander) product(r *ir.Rewriter, acc ir.Value, factors []*ir.Node) ir.Value {
	var sides [2]ir.Value
	var first uint
	for _, n := range factors {
		v, side := r.Image(n), &sides[0]
		if n.Type == ir.Int {
			v = v.Float()
		}
		if owners := e.owners(n); first == 0 {
			first = owners
		} else if owners&^first != 0 {
			side = &sides[1]
		}
		if side.Node != nil {
			v = side.Mul(v)
		}
		*side = v
	}
	if sides[1].Node == nil {
		return acc.Add(sides[0])
	}
	return sides[0].FMA(sides[1], acc)
}
