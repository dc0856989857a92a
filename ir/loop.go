package ir

import (
	"math"
	"slices"
)

// For runs body for each index of a parallel axis. An extent is an int of at least 1, or a Value of at least 0.
//
// A schedule may interleave the iterations, so none may touch an output's bytes that another writes. If they reuse
// scratch, the axis can have no tile, streams or lanes.
func (b *Builder) For(axis string, extent any, body func(i Value)) {
	b.Loop(Loop{Axis: axis, Kind: Parallel}, b.operand(extent, Int), nil, func(i Value, _ []Value) []Value {
		body(i)
		return nil
	})
}

// Fold runs step for each index in order, handing each one's results to the next, and returns the last results.
func (b *Builder) Fold(axis string, extent any, start []Value, step func(i Value, carried []Value) []Value) []Value {
	return b.Loop(Loop{Axis: axis, Kind: Fold}, b.operand(extent, Int), start, step)
}

// Accumulate is [Builder.Fold] for one value.
func (b *Builder) Accumulate(axis string, extent any, start Value, step func(i, acc Value) Value) Value {
	return b.Fold(axis, extent, []Value{start}, func(i Value, acc []Value) []Value {
		return []Value{step(i, acc[0])}
	})[0]
}

// OrderedDot adds up the products of two floats in index order, from zero, with one fused multiply-add each.
func (b *Builder) OrderedDot(axis string, extent any, factors func(i Value) (x, y Value)) Value {
	return b.Accumulate(axis, extent, b.Float(0), func(i, acc Value) Value {
		x, y := factors(i)
		return x.FMA(y, acc)
	})
}

// Sum adds n terms in the fixed tree of a [Reduce] loop. n is a power of two.
func (b *Builder) Sum(axis string, n int, term func(i Value) Value) Value {
	return b.Reduce(OpAdd, axis, n, term)
}

// Reduce combines n terms with OpAdd, OpMin or OpMax. n is a power of two. The terms are computed side by side, so none
// may touch memory that another writes. The least or greatest of floats is a NaN if any term is, and -0 is below +0.
func (b *Builder) Reduce(combine Op, axis string, n int, term func(i Value) Value) Value {
	byRank := false // floats' Min and Max do not commute, and lanes take their terms in different orders
	result := b.Loop(Loop{Axis: axis, Kind: Reduce, Combine: combine}, b.Int(n), nil, func(i Value, _ []Value) []Value {
		v := term(i)
		if byRank = !b.lowering && combine != OpAdd && v.Node != nil && v.Node.Type == Float; byRank {
			v = rank(v, combine)
		}
		return []Value{v}
	})[0]
	if byRank {
		return flipNegative(result).Cast()
	}
	return result
}

// rank maps floats to integers of the same order, and a NaN to the one that wins under the op.
func rank(v Value, op Op) Value {
	winner := math.MaxInt32
	if op == OpMin {
		winner = math.MinInt32
	}
	return v.Abs().Cast().IfLess(infinityBits+1, flipNegative(v.Cast()), v.b.Int(winner))
}

// flipNegative reverses the order of the negative integers. It is its own inverse.
func flipNegative(v Value) Value { return v.IfLess(0, v.Xor(math.MaxInt32), v) }

// Loop adds a loop with the template's axis, kind and combining op. It is the general form, for passes. A constant
// extent of 1 leaves no loop, only its body.
func (b *Builder) Loop(template Loop, extent Value, start []Value, body func(i Value, carried []Value) []Value) []Value {
	if extent.Node == nil || extent.Node.Type != Int {
		b.Failf("axis %s: the extent is not an integer", template.Axis)
	}
	b.checkName("axis", template.Axis)
	if !slices.Contains(b.kernel.Axes, template.Axis) {
		b.kernel.Axes = append(b.kernel.Axes, template.Axis)
	}
	if slices.ContainsFunc(start, func(v Value) bool { return v.Node == nil }) {
		b.Failf("axis %s: a carried value has no start", template.Axis)
	}
	if c, ok := extent.Node.Const(); ok && c == 1 {
		return body(b.Int(0), start)
	}
	loop := &Loop{Axis: template.Axis, Kind: template.Kind, Combine: template.Combine}
	n := &Node{ID: b.nextID(), Op: OpLoop, Loop: loop, Args: []*Node{extent.Node}, depth: len(b.scopes) - 1}
	bind := func(op Op, t Type, depth int) *Node {
		return &Node{ID: b.nextID(), Op: op, Type: t, Range: anyInt, depth: depth}
	}
	loop.Index = bind(OpIndex, Int, n.depth+1)
	loop.Index.Range = Range{0, max(extent.Node.Range.Max-1, 0)}
	for _, v := range start {
		n.Args = append(n.Args, v.Node)
		loop.Carried = append(loop.Carried, bind(OpCarried, v.Node.Type, n.depth+1))
	}

	b.scopes = append(b.scopes, scope{&loop.Body, map[valueKey]*Node{}})
	next := body(Value{b, loop.Index}, b.values(loop.Carried))
	b.scopes = b.scopes[:n.depth+1]
	b.epoch++

	for _, v := range next {
		if v.Node == nil {
			b.Failf("axis %s: the body returns no value", loop.Axis)
		}
		loop.Next = append(loop.Next, v.Node)
		loop.Results = append(loop.Results, bind(OpResult, v.Node.Type, n.depth))
	}
	if err := checkLoop(n); err != nil {
		b.Failf("%v", err)
	}
	*b.scopes[n.depth].body = append(*b.scopes[n.depth].body, n)
	return b.values(loop.Results)
}

func (b *Builder) values(nodes []*Node) []Value {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		values[i] = Value{b, n}
	}
	return values
}
