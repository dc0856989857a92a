package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// reorderable returns the op by which a fold brings terms into each of its carried values, if it may keep several of
// each. Integers always may; floats only as the description says.
func reorderable(fold *ir.Node) (ops []ir.Op, ok bool) {
	if isPartial(fold) {
		return []ir.Op{fold.Loop.Combine}, true
	}
	if fold.Loop.Kind != ir.Fold || slices.ContainsFunc(footprintOf(fold), func(a access) bool { return a.writes }) {
		return nil, false
	}
	for i, carried := range fold.Loop.Carried {
		op, ok := combiner(fold, i)
		if !ok || carried.Type.IsFloat() {
			return nil, false
		}
		ops = append(ops, op)
	}
	return ops, len(ops) > 0
}

// ordered reports whether n is a fold whose partial results the description has counted.
func ordered(n *ir.Node) bool { return isPartial(n) && n.Loop.Carried[0].Type.IsFloat() }

// registers is how many each of a fold's carried values takes.
func (s Split) registers(fold *ir.Node) int {
	if ordered(fold) {
		return max(ir.Partials/max(s.Lanes, 1), 1)
	}
	return max(s.Sums, 1)
}

// partials runs a fold with a partial result in each lane of some registers.
//
// The last terms go to the first register, and the registers then move round by one. That leaves the final tree as it
// was, since each of its levels pairs the results that lie half way round from one another.
func (t tiler) partials(copies []*ir.Rewriter, n *ir.Node) {
	loop, split := n.Loop, t.schedule.Axes[n.Loop.Axis]
	c, lanes, registers := newCourse(copies[0], loop, t.extent(copies, n)), max(split.Lanes, 1), split.registers(n)
	ops, _ := reorderable(n)
	width := len(copies) * len(ops) // of a register's worth of sums, which has each copy's values in turn

	var sums, starts []ir.Value
	for _, r := range copies {
		for i, start := range r.Images(n.Args[1:]) {
			if starts = append(starts, start); ops[i] == ir.OpAdd && !isPartial(n) {
				start = start.Sub(start)
			}
			sums = append(sums, start)
		}
	}
	add := func(t tiler, index ir.Value, sums []ir.Value) (next []ir.Value) {
		forks := make([]*ir.Rewriter, len(copies))
		for j, r := range copies {
			forks[j] = r.Fork()
			forks[j].Bind(loop.Index, index)
			forks[j].BindAll(loop.Carried, sums[j*len(ops):])
		}
		t.body(forks, loop)
		for _, r := range forks {
			next = append(next, r.Images(loop.Next)...)
		}
		return next
	}
	across := func(first ir.Value) ir.Value {
		if lanes == 1 {
			return first
		}
		return first.Add(lane(copies[0]))
	}
	// below updates the first register in the lanes where a is below b.
	below := func(a, b ir.Value, next, sums []ir.Value) []ir.Value {
		for i := range next {
			next[i] = a.IfLess(b, next[i], sums[i])
		}
		return append(next, sums[width:]...)
	}

	sums = c.leg(registers*lanes, slices.Repeat(sums, registers), func(first ir.Value, sums []ir.Value) (next []ir.Value) {
		for i := range registers {
			next = append(next, add(t, across(first.Add(i*lanes)), sums[i*width:])...)
		}
		return next
	})
	sums = c.leg(lanes, sums, func(first ir.Value, sums []ir.Value) []ir.Value {
		if !ordered(n) {
			return append(add(t, across(first), sums), sums[width:]...)
		}
		return slices.Concat(sums[width:], add(t, across(first), sums))
	})
	if start := c.done; t.canMask(loop) {
		sums = c.last(sums, func(first ir.Value, sums []ir.Value) []ir.Value {
			return below(lane(copies[0]), c.left, add(t.masking(loop, c), across(first), sums), sums)
		})
	} else {
		sums = c.leg(1, sums, func(index ir.Value, sums []ir.Value) []ir.Value {
			return below(lane(copies[0]).Xor(index.Sub(start)), c.Int(1), add(t, index, sums), sums)
		})
	}

	for at := range width {
		var terms []ir.Value
		for i := range registers {
			terms = append(terms, sums[i*width+at])
		}
		op := ops[at%len(ops)]
		result := combineTree(copies[0], op, terms, 1, lanes)[0]
		if op == ir.OpAdd && !isPartial(n) {
			result = result.Add(starts[at])
		}
		copies[at/len(ops)].Bind(loop.Results[at%len(ops)], result)
	}
}
