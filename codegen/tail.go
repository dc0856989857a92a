package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// A course is the iterations of a loop that are still to run. It goes in legs of ever narrower steps, each a loop of its own.
type course struct {
	*ir.Rewriter
	loop       ir.Loop
	done, left ir.Value
}

func newCourse(r *ir.Rewriter, loop *ir.Loop, extent ir.Value) *course {
	if mayBeNegative(extent.Node) {
		extent = extent.Max(0)
	}
	return &course{r, ir.Loop{Axis: loop.Axis, Kind: loop.Kind}, r.Int(0), extent}
}

// A stride runs one step of a leg, from its first iteration on.
type stride func(first ir.Value, carried []ir.Value) []ir.Value

// leg takes as many whole steps as are left.
func (c *course) leg(width int, carried []ir.Value, step stride) []ir.Value {
	count, start := c.left.Div(width), c.done
	c.done, c.left = start.Add(count.Mul(width)), c.left.Rem(width)
	return c.repeat(count, carried, func(i ir.Value, carried []ir.Value) []ir.Value { return step(start.Add(i.Mul(width)), carried) })
}

// last takes one more step if anything is left.
func (c *course) last(carried []ir.Value, step stride) []ir.Value {
	count := c.left.Min(1)
	return c.repeat(count, carried, func(_ ir.Value, carried []ir.Value) []ir.Value { return step(c.done, carried) })
}

func (c *course) repeat(count ir.Value, carried []ir.Value, body func(i ir.Value, carried []ir.Value) []ir.Value) []ir.Value {
	if count.Node.Range.Max < 1 {
		return carried
	}
	return c.Loop(c.loop, count, carried, body)
}

// inLanes is the condition that a lane has one of the iterations that are left.
func (c *course) inLanes() ir.Value {
	return lane(c.Rewriter).IfLess(c.left, c.Int(-1), c.Int(0))
}

// exactly runs a parallel loop in whole tiles, then in smaller ones, and then what is short of a register.
func (t tiler) exactly(copies []*ir.Rewriter, n *ir.Node) {
	split, extent := t.schedule.Axes[n.Loop.Axis], t.extent(copies, n)
	c, tile, lanes := newCourse(copies[0], n.Loop, extent), max(split.Tile, 1), max(split.Lanes, 1)
	step := func(t tiler, tile, lanes int) stride {
		return func(first ir.Value, _ []ir.Value) []ir.Value {
			t.spread(copies, n.Loop, tile, lanes, first)
			return nil
		}
	}
	if split.Streams > 1 {
		steps := c.left.Div(split.Step())
		c.repeat(steps, nil, func(i ir.Value, _ []ir.Value) []ir.Value { return t.streams(copies, n.Loop, steps, i) })
		c.done, c.left = steps.Mul(split.Step()), c.left.Rem(split.Step())
	}
	for _, tile := range slices.Compact([]int{tile, max(tile/2, 1), 1}) {
		c.leg(tile*lanes, nil, step(t, tile, lanes))
	}
	switch {
	case lanes == 1:
	case t.canMask(n.Loop):
		c.last(nil, step(t.masking(n.Loop, c), 1, lanes))
	case repeatable(n):
		// The last register overlaps the one before it, if there is one.
		whole := extent.IfLess(lanes, c.Int(0), c.left.Min(1))
		c.repeat(whole, nil, func(ir.Value, []ir.Value) []ir.Value { return step(t, 1, lanes)(extent.Sub(lanes), nil) })
		c.left = c.left.Mul(whole.Xor(1))
		fallthrough
	default:
		c.leg(1, nil, step(t, 1, 1))
	}
}

// repeatable reports whether an iteration of the loop n may run twice, since it reads nothing that it writes.
func repeatable(n *ir.Node) bool {
	f := footprintOf(n)
	return !slices.ContainsFunc(f, func(a access) bool { return a.writes && slices.Contains(f, access{a.buffer, false}) })
}

// canMask reports whether the target can hold each of a loop's accesses to some of the lanes.
func (t tiler) canMask(loop *ir.Loop) bool {
	moves := dependsOn(t.kernel, is(loop.Index))
	for n := range ir.Walk(loop.Body) {
		if n.Buffer == nil || !moves(n.Args[0]) {
			continue
		}
		gathers := n.Op.Loads() && n.Elem.Size() >= 4
		if t.target.Masked == 0 || n.Elem.Size() < t.target.Masked || !gathers && !contiguous(n, loop.Index, moves) {
			return false
		}
	}
	return true
}

// contiguous reports whether an access takes the next element for the next index. moves tests for dependence on that index.
func contiguous(n, index *ir.Node, moves func(*ir.Node) bool) bool {
	moving := slices.DeleteFunc(n.Args[0].Affine().Terms, func(term ir.Term) bool { return !moves(term.Node) })
	return slices.Equal(moving, []ir.Term{{Node: index, Factor: int32(n.Elem.Size())}})
}

// masking returns a tiler for a loop's last step, which is short of a register.
func (t tiler) masking(loop *ir.Loop, c *course) tiler {
	t.mask, t.masked = c.inLanes, dependsOn(t.kernel, is(loop.Index))
	return t
}
