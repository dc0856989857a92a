package codegen

import (
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// dequantize multiplies out the sums that the schedule marks:
//
//	acc + a·b·Σ u·v  becomes  acc + Σ (a·u)·(b·v)
//
// where a and u belong to one parallel axis, and b and v to another. The inner sums become folds that hand one
// accumulator along, which is the shape that a staged tile wants, and a float-only matrix unit too.
//
// A sum that the caller has worked out, as an [ir.OpAssume] says, is written out again, and products that share a factor
// become one. That folds a format's min term into its weights:
//
//	Σ w·x + min·Σ x  becomes  Σ (w + min)·x
//
// The integer sums inside a fold that the matrix unit takes stay whole, and only their scales move.
func dequantize(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	var e *expander // inside a marked sum
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if e != nil || n.Op != ir.OpLoop || !s.Axes[n.Loop.Axis].Dequantize {
			return e != nil && !e.bytes && n.Op == ir.OpAssume // what it says of an integer sum is of no more use
		}
		if !isSum(n) || n.Loop.Next[0].Type != ir.Float {
			r.Failf("axis %s is not one sum of floats, so it cannot be dequantized", n.Loop.Axis)
		}
		e = newExpander(k, s, n)
		r.Bind(n.Loop.Results[0], e.loop(r.Image(n.Args[1]), []term{{r: r, loop: n}}))
		e = nil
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
	axes    []func(*ir.Node) bool // tests for dependence on the parallel axes around the sum
	loopOf  map[*ir.Node]*ir.Node
	assumed map[*ir.Node]*ir.Node // what the caller's values stand for
	sums    []*ir.Node            // the carried values that the accumulator stands for
	bytes   bool                  // integer sums stay whole
}

func newExpander(k *ir.Kernel, s Schedule, sum *ir.Node) *expander {
	e := &expander{loopOf: resultLoops(sum), assumed: map[*ir.Node]*ir.Node{}}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop && n.Loop.Kind == ir.Parallel && definedIn(n)[sum] != nil {
			e.axes = append(e.axes, dependsOn(k, is(n.Loop.Index)))
		}
	}
	if len(e.axes) > 2 { // Those between the outermost and the innermost, such as an expert, are a batch that both factors move with.
		e.axes = slices.Delete(e.axes, 1, len(e.axes)-1)
	}
	for n := range ir.Walk([]*ir.Node{sum}) {
		switch {
		case n.Op == ir.OpAssume:
			e.assumed[n.Args[1]] = n.Args[0]
		case n.Op == ir.OpLoop && s.Axes[n.Loop.Axis].Matrix:
			e.bytes = e.bytes || slices.ContainsFunc(n.Loop.Body, func(inner *ir.Node) bool { return inner.Op == ir.OpLoop && isIntSum(inner.Loop) })
		}
	}
	if e.bytes {
		clear(e.assumed)
	}
	return e
}

// A term is a product of old nodes, and of at most one more factor: a sum that is yet to be opened, or one that stays whole.
type term struct {
	r       *ir.Rewriter // has the images of the factors
	factors []*ir.Node
	loop    *ir.Node
	whole   ir.Value
}

func (t term) times(factors ...*ir.Node) term {
	t.factors = slices.Concat(t.factors, factors)
	return t
}

// loop is acc plus the terms, whose sums have one length and become one fold. A sum of small integers gets an accumulator
// of its own, so that its factors are multiplied in only once.
func (e *expander) loop(acc ir.Value, terms []term) ir.Value {
	r, first, start := terms[0].r, terms[0].loop, []ir.Value{acc}
	var wholes []term
	for _, t := range terms {
		e.sums = append(e.sums, t.loop.Loop.Carried...)
		if e.addsIntegers(t.loop) {
			start, wholes = append(start, r.Int(0)), append(wholes, term{r: t.r, factors: t.factors})
		}
	}
	results := r.Fold(first.Loop.Axis, r.Image(first.Args[0]), start, func(i ir.Value, carried []ir.Value) []ir.Value {
		var inner []term
		var integers []ir.Value
		for _, t := range terms {
			n, body := t.loop, t.r.Fork()
			body.Iteration(n.Loop, i, t.r.Images(n.Args[1:])) // for the factors' sake; the rest is pruned
			if next := n.Loop.Next[0]; e.addsIntegers(n) {
				integers = append(integers, body.Image(next.Args[0].Args[0]).Mul(body.Image(next.Args[1].Args[0])).Add(carried[1+len(integers)]))
			} else {
				inner = append(inner, e.open(term{r: body, factors: t.factors}.times(next))...)
			}
		}
		return append([]ir.Value{e.add(carried[0], inner)}, integers...)
	})
	for i := range wholes {
		wholes[i].whole = results[1+i]
	}
	return e.add(results[0], wholes)
}

// addsIntegers reports whether the fold n adds up, in floats, products of integers whose total fits an int32.
func (e *expander) addsIntegers(n *ir.Node) bool {
	next, count := n.Loop.Next[0], n.Args[0].Range.Max
	if !e.bytes || next.Op != ir.OpFMA || next.Args[2] != n.Loop.Carried[0] || next.Args[0].Op != ir.OpFloat || next.Args[1].Op != ir.OpFloat {
		return false
	}
	return float64(count)*e.magnitude(next.Args[0].Args[0])*e.magnitude(next.Args[1].Args[0]) <= math.MaxInt32
}

// magnitude is at least |n|, for an integer.
func (e *expander) magnitude(n *ir.Node) float64 {
	if sum := e.loopOf[n]; sum != nil && isIntSum(sum.Loop) {
		return float64(sum.Args[0].Range.Max) * e.magnitude(sum.Loop.Next[0])
	}
	return float64(max(n.Range.Max, -n.Range.Min))
}

// open multiplies a term out, as far as its sums.
func (e *expander) open(t term) []term {
	if slices.ContainsFunc(t.factors, func(n *ir.Node) bool { return isZero(n) || slices.Contains(e.sums, n) }) {
		return nil
	}
	at := slices.IndexFunc(t.factors, e.opens)
	if at < 0 {
		return []term{t}
	}
	n, whole := t.factors[at], t
	t.factors = slices.Concat(t.factors[:at], t.factors[at+1:])
	switch inner := e.loopOf[n]; {
	case e.assumed[n] != nil:
		return e.open(t.times(e.assumed[n]))
	case n.Op == ir.OpMul || n.Op == ir.OpFloat:
		return e.open(t.times(n.Args...))
	case n.Op == ir.OpAdd:
		return append(e.open(t.times(n.Args[0])), e.open(t.times(n.Args[1]))...)
	case n.Op == ir.OpFMA:
		return append(e.open(t.times(n.Args[2])), e.open(t.times(n.Args[:2]...))...)
	case inner == nil || !isSum(inner) || t.whole.Node != nil:
		return []term{whole}
	case e.bytes && isIntSum(inner.Loop):
		t.whole = t.r.Image(n)
		return []term{t}
	default:
		var starts []term
		if inner.Loop.Kind == ir.Fold {
			starts = e.open(t.times(inner.Args[1]))
		}
		t.loop = inner
		return append(starts, t)
	}
}

// opens reports whether a factor is to be multiplied out. One that has a sum in it is, even if it belongs to a single axis.
func (e *expander) opens(n *ir.Node) bool {
	owners := 0
	for _, depends := range e.axes {
		if depends(n) {
			owners++
		}
	}
	return owners > 1 || e.hasSum(n)
}

func (e *expander) hasSum(n *ir.Node) bool {
	if n.Op == ir.OpAdd || n.Op == ir.OpMul || n.Op == ir.OpFMA || n.Op == ir.OpFloat {
		return slices.ContainsFunc(n.Args, e.hasSum)
	}
	return e.assumed[n] != nil || e.loopOf[n] != nil || slices.Contains(e.sums, n)
}

// add is acc plus the terms.
func (e *expander) add(acc ir.Value, terms []term) ir.Value {
	var loops [][]term
	var products [][2]ir.Value
	for _, t := range terms {
		if t.loop == nil {
			products = addProduct(t.r, products, e.sides(t))
			continue
		}
		extent := func(t term) ir.Value { return t.r.Image(t.loop.Args[0]) }
		i := slices.IndexFunc(loops, func(others []term) bool { return extent(others[0]) == extent(t) })
		if i < 0 {
			i, loops = len(loops), append(loops, nil)
		}
		loops[i] = append(loops[i], t)
	}
	for _, together := range loops {
		acc = e.loop(acc, together)
	}
	for _, p := range products {
		if p[1].Node == nil {
			acc = acc.Add(p[0])
		} else {
			acc = p[0].FMA(p[1], acc)
		}
	}
	return acc
}

// addProduct adds a product to a list, or to one in it that has the same second factor.
func addProduct(r *ir.Rewriter, products [][2]ir.Value, p [2]ir.Value) [][2]ir.Value {
	i := slices.IndexFunc(products, func(other [2]ir.Value) bool { return other[1] == p[1] })
	if i < 0 {
		return append(products, p)
	}
	if a := products[i][0]; a.Node.Op == ir.OpMul {
		products[i][0] = r.Value(a.Node.Args[0]).FMA(r.Value(a.Node.Args[1]), p[0])
	} else {
		products[i][0] = a.Add(p[0])
	}
	return products
}

// sides multiplies the factors that move with the first axis to tell any apart, and then the others, if there are any. The
// outer loops' come first, so that their products leave the inner.
func (e *expander) sides(t term) (sides [2]ir.Value) {
	first := func(*ir.Node) bool { return true }
	for _, depends := range slices.Backward(e.axes) {
		if slices.ContainsFunc(t.factors, depends) && slices.ContainsFunc(t.factors, func(n *ir.Node) bool { return !depends(n) }) {
			first = depends
		}
	}
	multiply := func(side *ir.Value, v ir.Value) {
		if v = v.Float(); side.Node != nil {
			v = side.Mul(v)
		}
		*side = v
	}
	for _, n := range t.factors {
		if first(n) {
			multiply(&sides[0], t.r.Image(n))
		} else {
			multiply(&sides[1], t.r.Image(n))
		}
	}
	if t.whole.Node != nil {
		multiply(&sides[0], t.whole)
	}
	return sides
}
