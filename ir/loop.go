package ir

import (
	"slices"
)

// For runs body for each index of a parallel axis. An extent is an int of at least 1, or a Value. If that is below 1
// there is no iteration.
//
// A schedule may interleave the iterations, so none may touch an output's bytes that another writes. If they reuse
// scratch, the axis can have no tile, streams or lanes. As a safeguard, a loop becomes a fold if it is plainly a running total,
// a histogram or a scan of an output.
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
	start := []Value{b.Float(0)}
	return b.Fold(axis, extent, start, func(i Value, acc []Value) []Value {
		x, y := factors(i)
		if x.is(Float64) { // which is the first to show the type
			start[0] = b.Float64(0)
			acc[0].Node.Type = Float64
		}
		return []Value{x.FMA(y, acc[0])}
	})[0]
}

// Sum adds n terms in a fixed order; see [Builder.Reduce].
func (b *Builder) Sum(axis string, n any, term func(i Value) Value) Value {
	return b.Reduce(OpAdd, axis, n, term)
}

// Reduce combines n terms with OpAdd, OpMin or OpMax. The terms are computed side by side, so none may touch memory
// that another writes. The least or greatest of floats is a NaN if any term is, and -0 is below +0.
//
// The order is the same on every CPU. If n is a constant of at most [Partials], the terms meet in a tree: the upper half
// into the lower half, until one is left. Otherwise term i goes into partial result i % [Partials], and those meet in that tree.
//
// With no terms, a sum is 0, and a least or greatest is the other end of the type's range.
func (b *Builder) Reduce(combine Op, axis string, n any, term func(i Value) Value) Value {
	byRank := false // floats' Min and Max do not commute, and lanes take their terms in different orders
	ranked := func(i Value) Value {
		v := term(i)
		if v.Node == nil {
			b.Failf("axis %s: the body returns no value", axis)
		}
		if byRank = !b.lowering && combine != OpAdd && v.Node.Type.IsFloat(); byRank {
			v = rank(v, combine)
		}
		return v
	}
	if combine != OpAdd && combine != OpMin && combine != OpMax {
		b.Failf("axis %s: cannot reduce with %v", axis, combine)
	}
	var result Value
	extent, count := b.operand(n, Int), Partials+1
	if extent.Node != nil && extent.Node.Op == OpConst {
		count = int(extent.Node.Imm)
	}
	switch {
	case count < 1 || count&(count-1) == 0 && (count <= Partials || b.lowering):
		result = b.Loop(Loop{Axis: axis, Kind: Reduce, Combine: combine}, extent, nil, func(i Value, _ []Value) []Value {
			return []Value{ranked(i)}
		})[0]
	case count <= Partials:
		b.nameAxis(axis)
		result = b.tree(combine, count, ranked)
	default:
		start := []Value{b.Int(0)}
		result = b.Loop(Loop{Axis: axis, Kind: Fold, Combine: combine}, extent, start, func(i Value, partial []Value) []Value {
			v := ranked(i) // which is the first to show the type
			start[0], partial[0].Node.Type = b.neutral(combine, v.Node.Type, byRank), v.Node.Type
			return []Value{b.Emit(Node{Op: combine}, partial[0], v)}
		})[0]
	}
	if byRank {
		return flipNegative(result).Cast()
	}
	return result
}

// tree writes out a reduction whose tree lacks some leaves.
func (b *Builder) tree(combine Op, n int, term func(i Value) Value) Value {
	terms := make([]Value, n)
	for i := range terms {
		terms[i] = term(b.Int(i))
	}
	for half := Partials / 2; half > 0; half /= 2 {
		for i := half; i < len(terms); i++ {
			terms[i-half] = b.Emit(Node{Op: combine}, terms[i-half], terms[i])
		}
		terms = terms[:min(half, len(terms))]
	}
	return terms[0]
}

// neutral is the result of a reduction with no terms.
func (b *Builder) neutral(combine Op, t Type, byRank bool) Value {
	greatest, infinity := t.limits()
	if byRank {
		greatest = infinity
	}
	switch combine {
	case OpMin:
		return b.operand(greatest, t)
	case OpMax:
		return b.operand(^greatest, t)
	}
	return b.operand(0, t)
}

// rank maps floats to integers of the same order, and a NaN to the one that wins under the op.
func rank(v Value, op Op) Value {
	winner, infinity := v.Node.Type.limits()
	if op == OpMin {
		winner = ^winner
	}
	return v.Abs().Cast().IfLess(infinity+1, flipNegative(v.Cast()), v.b.operand(winner, casts[v.Node.Type]))
}

// flipNegative reverses the order of the negative integers. It is its own inverse.
func flipNegative(v Value) Value {
	greatest, _ := v.Node.Type.limits()
	return v.IfLess(0, v.Xor(greatest), v)
}

// Loop adds a loop with the template's axis, kind and combining op. It is the general form, for passes. A constant
// extent of 1 leaves no loop, only its body.
func (b *Builder) Loop(template Loop, extent Value, start []Value, body func(i Value, carried []Value) []Value) []Value {
	if extent.Node == nil || extent.Node.Type != Int {
		b.Failf("axis %s: the extent is not an integer", template.Axis)
	}
	b.nameAxis(template.Axis)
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
		loop.Carried = append(loop.Carried, bind(OpCarried, v.Node.Type, n.depth+1))
	}

	inner := b.scopes[n.depth]
	inner.body, inner.values = &loop.Body, map[valueKey]*Node{}
	if b.kernel.Exact && n.MayBeEmpty() {
		inner.loadFloor = n.depth + 1
	}
	if b.kernel.Exact && n.IsTail() { // most calls skip it, and should not pay for what it needs
		inner.floor = n.depth + 1
	}
	if loop.Kind == Grid { // which a workgroup runs once, so a value that left it would only hold its register longer
		inner.floor = n.depth + 1
	}
	b.scopes = append(b.scopes, inner)
	next := body(Value{b, loop.Index}, b.values(loop.Carried))
	b.scopes = b.scopes[:n.depth+1]
	b.epoch++

	for _, v := range start {
		n.Args = append(n.Args, v.Node)
	}
	for _, v := range next {
		if v.Node == nil {
			b.Failf("axis %s: the body returns no value", loop.Axis)
		}
		loop.Next = append(loop.Next, v.Node)
		loop.Results = append(loop.Results, bind(OpResult, v.Node.Type, n.depth))
	}
	if loop.Kind == Parallel && !b.lowering && collides(loop) {
		loop.Kind = Fold
	}
	if err := checkLoop(n); err != nil {
		b.Failf("%v", err)
	}
	*b.scopes[n.depth].body = append(*b.scopes[n.depth].body, n)
	return b.values(loop.Results)
}

func (b *Builder) nameAxis(axis string) {
	b.checkName("axis", axis)
	if !slices.Contains(b.kernel.Axes, axis) {
		b.kernel.Axes = append(b.kernel.Axes, axis)
	}
}

func (b *Builder) values(nodes []*Node) []Value {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		values[i] = Value{b, n}
	}
	return values
}
