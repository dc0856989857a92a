package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// stage runs a fold a few iterations at a time. First the whole workgroup fills a panel in scratch for each enclosing
// axis, with the values that belong to that axis alone. Then each thread runs the iterations, reading the panels.
//
// A panel is [iteration][value][place on the axis], so neighbouring threads touch neighbouring cells on both sides.
func (t *team) stage(r *ir.Rewriter, n *ir.Node) {
	args, depth := r.Images(n.Args), t.depth(r, n)
	if t.staged == nil {
		t.staged = map[*ir.Node]func() ir.Value{}
	}
	stages := args[0].Add(depth - 1).Div(depth)
	r.BindAll(n.Loop.Results, r.Loop(*n.Loop, stages, args[1:], func(stage ir.Value, carried []ir.Value) []ir.Value {
		again := t.looping || stage.Node.Op != ir.OpConst
		along := spread{loop: n.Loop, width: depth, first: stage.Mul(depth), extent: args[0]}
		var iteration ir.Value
		for _, across := range t.axes {
			values := t.belonging(n.Loop, across)
			if len(values) == 0 {
				continue
			}
			panel := t.cells(r, across.loop.Axis, depth*len(values)*across.width)
			cell := func(iteration ir.Value, value int, place ir.Value) ir.Value {
				return iteration.Mul(len(values)).Add(value).Mul(across.width).Add(place)
			}
			t.fill(r, along, across, values, func(wanted, i ir.Value, j int, place, v ir.Value) {
				panel.setIf(wanted, cell(i, j, place), v)
			})
			for j, v := range values {
				t.staged[v] = func() ir.Value { return panel.at(cell(iteration, j, across.place), v.Type) }
			}
		}
		t.barrier(r)

		count := r.Int(depth)
		if !along.whole() {
			count = along.extent.Sub(along.first).Min(depth)
		}
		t.looping = true
		carried = r.Loop(*n.Loop, count, carried, func(i ir.Value, carried []ir.Value) []ir.Value {
			iteration = i
			return t.iteration(r, n, along.first.Add(i), carried)
		})
		if again {
			t.barrier(r)
		}
		return carried
	}))
}

// depth is how many iterations of the fold n are staged at once.
func (t *team) depth(r *ir.Rewriter, n *ir.Node) int {
	depth := max(t.schedule.Axes[n.Loop.Axis].Stage, 1)
	if extent, ok := r.Image(n.Args[0]).Node.Const(); ok {
		return min(depth, extent)
	}
	return depth
}

// fill shares out the values of a stage's iterations at all places on an axis. put is given value j of iteration i,
// and the condition that the thread is not a spare one.
func (t *team) fill(r *ir.Rewriter, along, across spread, values []*ir.Node, put func(wanted, i ir.Value, j int, place, v ir.Value)) {
	moves := dependsOn(t.kernel, func(v *ir.Node) bool { return v == along.loop.Index || v == across.loop.Index })
	t.deal(r, along.width*across.width, func(item, wanted ir.Value) {
		i, place := item.Div(across.width).Rem(along.width), item.Rem(across.width)
		made := map[*ir.Node]ir.Value{along.loop.Index: along.index(i), across.loop.Index: across.index(place)}
		for j, v := range values {
			put(wanted, i, j, place, recompute(r, v, moves, made))
		}
	})
}

// foreign tests for a value that no other thread could compute from a place on the axis.
func (t *team) foreign(a spread) func(*ir.Node) bool {
	return dependsOn(t.kernel, func(n *ir.Node) bool {
		return n.Op == ir.OpCarried || n.Op == ir.OpResult || readsWritable(n) ||
			n != a.loop.Index && slices.ContainsFunc(t.axes, func(other spread) bool { return n == other.loop.Index })
	})
}

// belonging returns the last values in a fold's body that any thread could compute from just the fold's index and
// one parallel axis's.
func (t *team) belonging(fold *ir.Loop, a spread) []*ir.Node {
	if a.loop.Kind != ir.Parallel {
		return nil
	}
	onAxis, foreign := dependsOn(t.kernel, is(a.loop.Index)), t.foreign(a)
	belongs, needed := map[*ir.Node]bool{}, map[*ir.Node]bool{}
	for _, n := range fold.Body {
		belongs[n] = n.Type != ir.Void && onAxis(n) && !foreign(n)
	}
	need := func(nodes []*ir.Node) {
		for _, n := range nodes {
			needed[n] = true
		}
	}
	need(fold.Next)
	for n := range ir.Walk(fold.Body) {
		if !belongs[n] {
			need(n.Args)
		}
		if n.Op == ir.OpLoop {
			need(n.Loop.Next)
		}
	}
	return slices.DeleteFunc(slices.Clone(fold.Body), func(n *ir.Node) bool { return !belongs[n] || !needed[n] })
}

// recompute makes n afresh from the values in made, where it moves with them.
func recompute(r *ir.Rewriter, n *ir.Node, moves func(*ir.Node) bool, made map[*ir.Node]ir.Value) ir.Value {
	if !moves(n) {
		return r.Image(n)
	}
	if _, ok := made[n]; !ok {
		args := make([]ir.Value, len(n.Args))
		for i, a := range n.Args {
			args[i] = recompute(r, a, moves, made)
		}
		made[n] = r.Emit(*n, args...)
	}
	return made[n]
}
