package codegen

import (
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
)

// A contraction is a fold inside two parallel loops, as in a matrix product.
type contraction struct {
	rows, columns, fold *ir.Node
	values              []*ir.Node // of the fold's body, that every row computes alike
}

// contractionAt returns the contraction whose rows are the loop n, or nil.
func contractionAt(k *ir.Kernel, n *ir.Node) *contraction {
	if n.Op != ir.OpLoop || enclosed(k, n) == nil || len(k.Arguments()) >= abi.MaxBuffers {
		return nil
	}
	c := &contraction{rows: n, columns: enclosed(k, n)}
	at := slices.IndexFunc(c.columns.Loop.Body, func(n *ir.Node) bool { return n.Op == ir.OpLoop })
	if at < 0 {
		return nil
	}
	if c.fold = c.columns.Loop.Body[at]; c.fold.Loop.Kind != ir.Fold || !c.fold.Args[0].KnownToCaller() {
		return nil
	}
	inside := definedIn(n)
	foreign := dependsOn(k, func(v *ir.Node) bool {
		return inside[v] != nil && v != c.columns.Loop.Index && v != c.fold.Loop.Index && (inside[v].Op == ir.OpLoop || readsWritable(v))
	})
	onColumn, steering := dependsOn(k, is(c.columns.Loop.Index)), k.Steering()
	c.values = frontier(c.fold.Loop, func(v *ir.Node) bool { return v.Type != ir.Void && onColumn(v) && !foreign(v) })
	if len(c.values) == 0 || slices.ContainsFunc(c.values, func(v *ir.Node) bool { return steering[v] }) {
		return nil
	}
	return c
}

// stageable returns the axes that are the columns of a contraction.
func stageable(k *ir.Kernel) map[string]bool {
	axes := map[string]bool{}
	for n := range ir.Walk(k.Body) {
		if c := contractionAt(k, n); c != nil {
			axes[c.columns.Loop.Axis] = true
		}
	}
	return axes
}

// frontier returns the values of a loop's own body that belong, and that something which does not belong needs.
func frontier(loop *ir.Loop, belongs func(*ir.Node) bool) []*ir.Node {
	own := func(n *ir.Node) bool { return belongs(n) && slices.Contains(loop.Body, n) }
	needed := slices.Clone(loop.Next)
	for n := range ir.Walk(loop.Body) {
		if !own(n) {
			needed = append(needed, n.Args...)
		}
		if n.Op == ir.OpLoop {
			needed = append(needed, n.Loop.Next...)
		}
	}
	return slices.DeleteFunc(slices.Clone(loop.Body), func(n *ir.Node) bool { return !belongs(n) || !slices.Contains(needed, n) })
}

// panels runs a contraction's columns a few steps at a time. It first packs what every row needs of them into the workspace,
// in the order in which it will be read, and then takes all rows past that while it is in the cache.
//
// A panel is [iteration of the fold][value][column of the step].
func panels(k *ir.Kernel, s Schedule, _ Target) ir.Rule {
	packed, done := map[*ir.Node]func(r *ir.Rewriter) ir.Value{}, false
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if read := packed[n]; read != nil {
			r.Bind(n, read(r))
			return true
		}
		c := contractionAt(k, n)
		if c == nil || done || s.Axes[c.columns.Loop.Axis].Stage <= 1 {
			return false
		}
		done = true // there is one workspace
		axis, split := c.columns.Loop.Axis, s.Axes[c.columns.Loop.Axis]
		step, block := split.Step(), split.Stage*split.Step()
		var offsets []int
		pitch := 0
		for _, v := range c.values {
			offsets, pitch = append(offsets, pitch), pitch+step*cellOf[v.Type].Size()
		}
		workspace, extent, depth := r.Workspace(split.Stage*pitch), r.Image(c.columns.Args[0]).Max(0), r.Image(c.fold.Args[0])
		cell := func(panel, column, iteration ir.Value, value int) (ir.Elem, ir.Value) {
			e := cellOf[c.values[value].Type]
			return e, panel.Mul(depth).Add(iteration).Mul(pitch).Add(offsets[value]).Add(column.Mul(e.Size()))
		}

		blocks := r.Image(n.Args[0]).IfLess(1, r.Int(0), extent.Add(block-1).Div(block)) // with no rows, nothing may be read
		r.For(derived(axis, "block"), blocks, func(b ir.Value) {
			left := extent.Sub(b.Mul(block))
			columns := func(body func(panel, column, index ir.Value)) {
				r.For(derived(axis, "panel"), left.Add(step-1).Div(step).Min(split.Stage), func(panel ir.Value) {
					r.For(axis, left.Sub(panel.Mul(step)).Min(step), func(column ir.Value) {
						body(panel, column, b.Mul(block).Add(panel.Mul(step)).Add(column))
					})
				})
			}
			columns(func(panel, column, index ir.Value) {
				r.For(derived(c.fold.Loop.Axis, "pack"), depth, func(iteration ir.Value) {
					inside := definedIn(n)
					made := map[*ir.Node]ir.Value{c.columns.Loop.Index: index, c.fold.Loop.Index: iteration}
					for i, v := range c.values {
						e, at := cell(panel, column, iteration, i)
						workspace.Store(e, at, recompute(r, v, func(v *ir.Node) bool { return inside[v] != nil }, made))
					}
				})
			})
			r.For(n.Loop.Axis, r.Image(n.Args[0]), func(row ir.Value) {
				r.Bind(n.Loop.Index, row)
				r.Body(slices.DeleteFunc(slices.Clone(n.Loop.Body), is(c.columns)))
				columns(func(panel, column, index ir.Value) {
					for i, v := range c.values {
						packed[v] = func(r *ir.Rewriter) ir.Value {
							return workspace.Load(cell(panel, column, r.Image(c.fold.Loop.Index), i))
						}
					}
					r.Iteration(c.columns.Loop, index, nil)
				})
			})
		})
		return true
	}
}
