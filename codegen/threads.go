package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// threads shares a kernel's iterations out among workgroups and their threads.
//
// A thread's number is read as digits, one for each enclosing axis that has lanes, the outermost lowest unless it is
// major. Where fewer threads are needed than the workgroup has, the spare ones compute the same values and store nothing.
// So do those past a ragged edge: their index is held at the last one, which keeps every load in bounds with no test in
// the inner loop. No thread ever leaves early, so each barrier is reached by all.
//
// A tile stays behind as a short loop, for the tile pass to jam.
func threads(k *ir.Kernel, l lowering) (*ir.Kernel, error) {
	offered, s, gpu := *k, l.Schedule, l.gpu
	t := &team{kernel: &offered, schedule: s, size: s.workgroup(k.Body), nest: nest{used: 1, teams: 1, copies: 1}, async: gpu.AsyncCopy}
	t.held.buffer = s.heldIn(k)
	if gpu.Subgroup > 1 && gpu.Subgroup <= gpu.Threads {
		offered.Subgroup, offered.Matrix = gpu.Subgroup, s.matrixShape(k, *gpu)
		t.size = max(t.size, gpu.Subgroup)
	}
	out, err := ir.Rewrite(&offered, t.size, t.rule)
	if err != nil {
		return nil, err
	}
	t.settleArena(out)
	if !uses(out, ir.OpMMA) {
		if out.Matrix = (ir.Shape{}); !uses(out, ir.OpShuffle) {
			out.Subgroup = 0
		}
	}
	return out, nil
}

func uses(k *ir.Kernel, op ir.Op) bool {
	for n := range ir.Walk(k.Body) {
		if n.Op == op {
			return true
		}
	}
	return false
}

// team is a workgroup, as the pass goes through the kernel.
type team struct {
	kernel   *ir.Kernel
	schedule Schedule
	size     int
	async    bool // see [GPU.AsyncCopy]
	nest

	pending footprint                    // what has been touched since the last barrier
	staged  map[*ir.Node]func() ir.Value // how to read the values that are in scratch
	buffers int                          // how many the pass has declared
	arena   *ir.Buffer                   // the scratch that the matrix unit's products take turns in
	held    held
}

// nest is what the enclosing loops have settled.
type nest struct {
	teams   int      // runs of consecutive threads, one for each iteration that the major axes have side by side
	used    int      // threads of each that have work of their own; the others repeat it
	active  ir.Value // 0 past a ragged edge; absent if there is none
	private bool     // no thread needs a value of another's
	looping bool     // a workgroup comes here more than once
	rest    bool     // the matrix unit has done its part of the enclosing sum
	axes    []spread
	copies  int      // that the tile pass will make
	copy    ir.Value // which of them this is; absent if there is one
}

// spread is one step of an axis whose iterations run side by side.
type spread struct {
	loop          *ir.Loop
	width         int
	first, extent ir.Value
	place         ir.Value // of this thread's iteration, from first
}

// index is the iteration at a place in the step, or the last one if there is no such.
func (a spread) index(place ir.Value) ir.Value {
	if a.whole() {
		return a.first.Add(place)
	}
	return a.first.Add(place).Min(a.extent.Sub(1))
}

func (a spread) whole() bool { return a.extent.Node.Affine().MultipleOf(a.width) }

// lanes is the number of threads that share the loop n.
func (s Schedule) lanes(n *ir.Node) int {
	lanes := max(s.Axes[n.Loop.Axis].Lanes, 1)
	for extent, ok := n.Args[0].Const(); ok && lanes/2 >= extent; {
		lanes /= 2
	}
	return lanes
}

// workgroup is the number of threads that body can keep busy.
func (s Schedule) workgroup(body []*ir.Node) int {
	size := 1
	for _, n := range body {
		if n.Op == ir.OpLoop {
			size = max(size, s.lanes(n)*s.workgroup(n.Loop.Body))
		}
	}
	return size
}

const tileSuffix = "_tile"

// threadTiles is [tile] for the short loops that [threads] leaves.
func threadTiles(k *ir.Kernel, s Schedule, t Target) ir.Rule {
	tiles := Schedule{Axes: map[string]Split{}}
	for axis, split := range s.Axes {
		tiles.Axes[axis+tileSuffix] = Split{Tile: split.Tile}
	}
	return tile(k, tiles, t)
}

func (t *team) rule(r *ir.Rewriter, n *ir.Node) bool {
	if read := t.staged[n]; read != nil {
		r.Bind(n, read())
		return true
	}
	if !t.private {
		touched := footprintOf(n)
		if t.pending.conflicts(touched) {
			t.barrier(r)
		}
		defer func() { t.pending = append(t.pending, touched...) }()
	}
	switch {
	case n.Op == ir.OpLoop:
		t.loop(r, n)
	case n.Op == ir.OpLoad && n.Buffer == t.held.buffer:
		m := t.newMatrixTile(r, n)
		r.Bind(n, m.handOver(m.heldAt(n).fragments))
	case n.Op == ir.OpStore && n.Buffer == t.held.buffer:
		r.Failf("%s stays in the matrix unit's registers, so only a whole tile can be stored to it", n.Buffer.Name)
	case n.Op == ir.OpStore:
		emitIf(r, *n, t.owners(r), r.Images(n.Args)...)
	case readsWritable(n) && t.private:
		r.Bind(n, emitIf(r, *n, t.owners(r), r.Images(n.Args)...))
	case readsWritable(n):
		r.Bind(n, emitIf(r, *n, t.active, r.Images(n.Args)...))
	default:
		return n.Op == ir.OpAssume // it need not hold in a spare thread
	}
	return true
}

func (t *team) loop(r *ir.Rewriter, n *ir.Node) {
	outer, pending, split := t.nest, slices.Clone(t.pending), t.schedule.Axes[n.Loop.Axis]
	lanes := t.schedule.lanes(n)
	if n.Loop.Kind == ir.Parallel || lanes > 1 {
		t.private = t.private || t.schedule.workgroup(n.Loop.Body) == 1
	}
	var shares []share
	switch {
	case t.staysInFragments(n):
		t.storeFragments(r, n)
	case n.Loop.Kind == ir.Parallel:
		t.parallel(r, n)
	case n.Loop.Kind == ir.Reduce:
		shares = t.reduce(r, n)
	case lanes > 1:
		shares = t.split(r, n)
	case split.Matrix && t.rest:
		r.BindAll(n.Loop.Results, r.Images(n.Args[1:]))
	case split.Matrix, split.Dequantize && !t.rest && t.schedule.hasMatrix(n):
		t.multiply(r, n)
	case split.Stage > 1:
		t.stage(r, n)
	default:
		t.fold(r, n)
	}
	t.nest = outer
	if n.MayBeEmpty() { // and then it passes none of its barriers
		t.pending = append(t.pending, pending...)
	}
	for i, s := range shares {
		r.Bind(n.Loop.Results[i], t.combine(r, s, lanes, !t.private && footprintOf(n).reads()))
	}
}

// fold runs a fold in every thread, and takes the held fragments round it too if it changes them.
func (t *team) fold(r *ir.Rewriter, n *ir.Node) {
	args, own, held := r.Images(n.Args), len(n.Loop.Carried), new([]ir.Value)
	if slices.Contains(footprintOf(n), access{t.held.buffer, true}) {
		held = &t.held.fragments
	}
	t.looping = true
	results := r.Loop(*n.Loop, args[0], slices.Concat(args[1:], *held), func(i ir.Value, carried []ir.Value) []ir.Value {
		*held = carried[own:]
		next := t.iteration(r, n, i, carried[:own])
		return append(next, *held...)
	})
	r.BindAll(n.Loop.Results, results)
	*held = results[own:]
}

// iteration rewrites the body of n, and keeps it apart from the next iteration's if they may meet in memory.
func (t *team) iteration(r *ir.Rewriter, n *ir.Node, i ir.Value, carried []ir.Value) []ir.Value {
	next := r.Iteration(n.Loop, i, carried)
	t.endIteration(r, n)
	return next
}

func (t *team) endIteration(r *ir.Rewriter, n *ir.Node) {
	reused := func(a access) bool { return a.writes && (n.Loop.Kind == ir.Fold || a.buffer.Access == ir.Scratch) }
	if t.looping && (!t.private && slices.ContainsFunc(footprintOf(n), reused) || t.pending.conflicts(footprint{{t.arena, true}})) {
		t.barrier(r)
	}
}

func (t *team) parallel(r *ir.Rewriter, n *ir.Node) {
	split, loop := t.schedule.Axes[n.Loop.Axis], *n.Loop
	tile := max(split.Tile, 1)
	if split.Grid {
		loop.Kind = ir.Grid
	}
	r.Loop(loop, t.steps(r, n, tile), nil, func(step ir.Value, _ []ir.Value) []ir.Value {
		t.looping = t.looping || !split.Grid && step.Node.Op != ir.OpConst
		r.For(loop.Axis+tileSuffix, tile, func(i ir.Value) {
			t.iteration(r, n, t.enter(r, n, step, i, tile), nil)
		})
		return nil
	})
}

// steps is how many times the threads must run the loop n if each takes tile iterations at once.
func (t *team) steps(r *ir.Rewriter, n *ir.Node, tile int) ir.Value {
	width := tile * t.schedule.lanes(n)
	return r.Image(n.Args[0]).Add(width - 1).Div(width)
}

// enter goes into copy i of a tile in one step of the loop n, and returns this thread's index there.
func (t *team) enter(r *ir.Rewriter, n *ir.Node, step, i ir.Value, tile int) ir.Value {
	lanes := t.schedule.lanes(n)
	digit := t.digit(r, lanes, t.schedule.Axes[n.Loop.Axis].Major)
	a := spread{n.Loop, tile * lanes, step.Mul(tile * lanes), r.Image(n.Args[0]), i.Mul(lanes).Add(digit)}
	index := a.index(a.place)
	if t.schedule.Axes[n.Loop.Axis].Adjacent && n.Loop.Kind == ir.Parallel {
		// A ragged edge holds back whole tiles, or their iterations would not be known to be consecutive.
		tiles := spread{width: lanes, first: step.Mul(lanes), extent: a.extent.Add(tile - 1).Div(tile)}
		a.place, index = digit.Mul(tile).Add(i), tiles.index(digit).Mul(tile).Add(i)
	}
	if !a.whole() {
		t.active = below(r, a.first.Add(a.place), a.extent, t.active)
	}
	if a.width > 1 {
		t.axes = append(slices.Clip(t.axes), a)
	}
	if t.copies > 1 {
		i = t.copy.Mul(tile).Add(i)
	}
	t.copies, t.copy = t.copies*tile, i
	return index
}

// digit takes the lowest digit of a thread's number that is still free, or the highest.
func (t *team) digit(r *ir.Rewriter, lanes int, major bool) ir.Value {
	if major {
		t.teams *= lanes
		return lane(r).Div(t.span()).Rem(lanes)
	}
	t.used *= lanes
	return lane(r).Div(t.used / lanes).Rem(lanes)
}

// span is how many threads share one iteration of the major axes.
func (t *team) span() int { return t.size / t.teams }

// rank is a thread's number among those.
func (t *team) rank(r *ir.Rewriter) ir.Value { return lane(r).Rem(t.span()) }

// deal gives each thread its items of so many in turn, with the condition that it is not a spare one.
func (t *team) deal(r *ir.Rewriter, items int, do func(item, wanted ir.Value)) {
	for done := 0; done < items; done += t.size {
		item := lane(r).Add(done)
		do(item, below(r, item, r.Int(items), ir.Value{}))
	}
}

// owners is the condition that a thread has an iteration of its own.
func (t *team) owners(r *ir.Rewriter) ir.Value { return below(r, t.rank(r), r.Int(t.used), t.active) }

func lane(r *ir.Rewriter) ir.Value { return r.Emit(ir.Node{Op: ir.OpLane}) }

// below adds v < limit to a condition. A condition that always holds is absent.
func below(r *ir.Rewriter, v, limit, condition ir.Value) ir.Value {
	if v.Node.Range.Max < limit.Node.Range.Min && v.Node.Range.Min >= 0 {
		return condition
	}
	if condition.Node == nil {
		condition = r.Int(1)
	}
	return v.IfLess(limit, condition, r.Int(0))
}

// emitIf emits a load or a store for the threads that meet the condition.
func emitIf(r *ir.Rewriter, access ir.Node, condition ir.Value, args ...ir.Value) ir.Value {
	switch {
	case condition.Node == nil:
		return r.Emit(access, args...)
	case access.Op == ir.OpLoad:
		access.Op = ir.OpLoadIf
	default:
		access.Op = ir.OpStoreIf
	}
	return r.Emit(access, append(args, condition)...)
}
