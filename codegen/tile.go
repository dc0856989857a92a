package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// tile spreads axes over tiles and lanes, and turns every reduction into its tree.
//
// A tile is unroll-and-jam. Each node of the body is copied once for every index of the tile, and inner loops are
// kept single, carrying the copies' values together. The builder merges the copies that turn out equal, which is what
// unpacks a weight once for all of a tile's tokens. Where tiles nest, the outermost axis varies fastest.
func tile(k *ir.Kernel, s Schedule, t Target) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		tiler{kernel: k, schedule: s, target: t}.node([]*ir.Rewriter{r}, n)
		return true
	}
}

type tiler struct {
	kernel   *ir.Kernel
	schedule Schedule
	target   Target

	// In a step that is short of a register, the accesses whose addresses are masked happen only in the mask's lanes.
	mask   func() ir.Value
	masked func(*ir.Node) bool
}

// node rewrites n once in each copy of the enclosing tiles.
func (t tiler) node(copies []*ir.Rewriter, n *ir.Node) {
	if n.Op != ir.OpLoop {
		for i, r := range copies {
			if n.Type != ir.Void || !repeats(copies[:i], r, n) {
				t.copy(r, n)
			}
		}
		return
	}
	switch split := t.schedule.Axes[n.Loop.Axis]; {
	case n.Loop.Kind == ir.Fold && (ordered(n) || split.Lanes > 1):
		t.partials(copies, n)
	case n.Loop.Kind == ir.Fold:
		t.fold(copies, n)
	case n.Loop.Kind == ir.Reduce:
		t.reduce(copies, n)
	case t.target.Exact && split.Step() > 1:
		t.exactly(copies, n)
	default:
		t.parallel(copies, n)
	}
}

func (t tiler) copy(r *ir.Rewriter, n *ir.Node) {
	if t.mask != nil && n.Buffer != nil && t.masked(n.Args[0]) {
		r.Bind(n, emitIf(r, *n, t.mask(), r.Images(n.Args)...))
	} else {
		r.Copy(n)
	}
}

// repeats reports whether one of the earlier copies has made the very statement that r would make of n.
func repeats(earlier []*ir.Rewriter, r *ir.Rewriter, n *ir.Node) bool {
	args := r.Images(n.Args)
	return slices.ContainsFunc(earlier, func(e *ir.Rewriter) bool { return slices.Equal(e.Images(n.Args), args) })
}

func (t tiler) body(copies []*ir.Rewriter, loop *ir.Loop) {
	for _, n := range loop.Body {
		t.node(copies, n)
	}
}

// extent is the loop's extent, which all copies must share.
func (tiler) extent(copies []*ir.Rewriter, n *ir.Node) ir.Value {
	extent := copies[0].Image(n.Args[0])
	for _, r := range copies {
		if r.Image(n.Args[0]) != extent {
			r.Failf("the extent of axis %s depends on a tiled axis", n.Loop.Axis)
		}
	}
	return extent
}

// spread rewrites the loop's body for a tile of indexes from each of firsts on, and returns the copies: all of the enclosing ones
// for the tile's first index, then all for its second, and so on.
func (t tiler) spread(copies []*ir.Rewriter, loop *ir.Loop, tile, lanes int, firsts ...ir.Value) []*ir.Rewriter {
	var forks []*ir.Rewriter
	for _, first := range firsts {
		if lanes > 1 {
			first = first.Add(lane(copies[0]))
		}
		for i := range tile {
			for _, r := range copies {
				fork := r.Fork()
				fork.Bind(loop.Index, first.Add(i*lanes))
				forks = append(forks, fork)
			}
		}
	}
	t.body(t.interleave(forks, len(copies)), loop)
	return forks
}

// interleave orders the copies of an exact kernel so that the smaller of two tiles varies fastest. Only its operands then
// have to stay in registers.
func (t tiler) interleave(forks []*ir.Rewriter, enclosing int) (all []*ir.Rewriter) {
	if !t.target.Exact || len(forks) >= enclosing*enclosing {
		return forks
	}
	for i := range enclosing {
		for j := i; j < len(forks); j += enclosing {
			all = append(all, forks[j])
		}
	}
	return all
}

func (t tiler) parallel(copies []*ir.Rewriter, n *ir.Node) {
	step := t.schedule.Axes[n.Loop.Axis].Step()
	steps := t.extent(copies, n).Add(step - 1).Div(step)
	copies[0].Loop(*n.Loop, steps, nil, func(i ir.Value, _ []ir.Value) []ir.Value { return t.streams(copies, n.Loop, steps, i) })
}

// streams runs step i of each of a loop's streams, which have so many steps each.
func (t tiler) streams(copies []*ir.Rewriter, loop *ir.Loop, steps, i ir.Value) []ir.Value {
	split := t.schedule.Axes[loop.Axis]
	tile, lanes, firsts := max(split.Tile, 1), max(split.Lanes, 1), make([]ir.Value, max(split.Streams, 1))
	for stream := range firsts {
		firsts[stream] = steps.Mul(stream).Add(i).Mul(tile * lanes)
	}
	t.spread(copies, loop, tile, lanes, firsts...)
	return nil
}

// reduce halves the terms down to one register, then the register's lanes: the same tree at any width.
func (t tiler) reduce(copies []*ir.Rewriter, n *ir.Node) {
	loop, r := n.Loop, copies[0]
	extent, _ := n.Args[0].Const()
	lanes := max(t.schedule.Axes[loop.Axis].Lanes, 1)
	if lanes > extent {
		r.Failf("axis %s has %d terms for %d lanes", loop.Axis, extent, lanes)
	}
	forks := t.spread(copies, loop, extent/lanes, lanes, r.Int(0))
	for i, next := range loop.Next {
		terms := make([]ir.Value, len(forks))
		for j, fork := range forks {
			terms[j] = fork.Image(next)
		}
		for j, result := range combineTree(r, loop.Combine, terms, len(copies), lanes) {
			copies[j].Bind(loop.Results[i], result)
		}
	}
}

// combineTree combines the upper half of the terms into the lower until so many are left, and then the lanes of each.
func combineTree(r *ir.Rewriter, op ir.Op, terms []ir.Value, left, lanes int) []ir.Value {
	for len(terms) > left {
		half := len(terms) / 2
		for j := range half {
			terms[j] = r.Emit(ir.Node{Op: op}, terms[j], terms[half+j])
		}
		terms = terms[:half]
	}
	for distance := lanes / 2; distance > 0; distance /= 2 {
		for j, v := range terms {
			terms[j] = r.Emit(ir.Node{Op: op}, v, r.Emit(ir.Node{Op: ir.OpShuffle, Imm: int32(distance)}, v))
		}
	}
	return terms
}

// fold carries a value once for each copy, or just once if it is the same in all of them.
func (t tiler) fold(copies []*ir.Rewriter, n *ir.Node) {
	loop := n.Loop
	differs := ir.Dependents([]*ir.Node{n}, outerAndDifferent(copies, n))
	each := func(visit func(r *ir.Rewriter, i, place int)) {
		place := -1
		for i, c := range loop.Carried {
			for j, r := range copies {
				if j == 0 || differs[c] {
					place++
				}
				visit(r, i, place)
			}
		}
	}
	collect := func(nodes []*ir.Node) (values []ir.Value) {
		each(func(r *ir.Rewriter, i, place int) { values = append(values[:place], r.Image(nodes[i])) })
		return values
	}
	results := copies[0].Loop(ir.Loop{Axis: loop.Axis, Kind: ir.Fold}, t.extent(copies, n), collect(n.Args[1:]), func(i ir.Value, carried []ir.Value) []ir.Value {
		for _, r := range copies {
			r.Bind(loop.Index, i)
		}
		each(func(r *ir.Rewriter, i, place int) { r.Bind(loop.Carried[i], carried[place]) })
		t.body(copies, loop)
		return collect(loop.Next)
	})
	each(func(r *ir.Rewriter, i, place int) { r.Bind(loop.Results[i], results[place]) })
}

// outerAndDifferent tests for a value from outside the loop n that is not the same in all copies.
func outerAndDifferent(copies []*ir.Rewriter, n *ir.Node) func(*ir.Node) bool {
	inside := definedIn(n)
	return func(v *ir.Node) bool {
		for _, r := range copies[1:] {
			if inside[v] == nil && r.Image(v) != copies[0].Image(v) {
				return true
			}
		}
		return false
	}
}
