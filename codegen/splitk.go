package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// share is one thread's part of a value that the lanes of an axis make together.
type share struct {
	op    ir.Op
	value ir.Value
	start ir.Value // to be added once to the whole; often absent
}

// reduce gives each thread its terms of a reduction.
func (t *team) reduce(r *ir.Rewriter, n *ir.Node) (shares []share) {
	extent, _ := n.Args[0].Const()
	terms := extent / t.schedule.lanes(n)
	for _, v := range r.Loop(*n.Loop, r.Int(terms), nil, func(i ir.Value, _ []ir.Value) []ir.Value {
		return t.iteration(r, n, t.enter(r, n, r.Int(0), i, terms), nil)
	}) {
		shares = append(shares, share{op: n.Loop.Combine, value: v})
	}
	return shares
}

// split deals a fold's iterations out to its lanes in turn.
func (t *team) split(r *ir.Rewriter, n *ir.Node) []share {
	shares, start := make([]share, len(n.Loop.Next)), r.Images(n.Args[1:])
	for i := range shares {
		op, ok := combiner(n, i)
		if !ok {
			r.Failf("axis %s does more than add or take extremes, so it cannot have lanes", n.Loop.Axis)
		}
		if shares[i].op = op; op == ir.OpAdd && !isZero(start[i].Node) {
			shares[i].start, start[i] = start[i], r.Emit(ir.Node{Op: ir.OpConst, Type: start[i].Node.Type})
		}
	}
	for i, v := range r.Loop(*n.Loop, t.steps(r, n, 1), start, func(step ir.Value, carried []ir.Value) []ir.Value {
		t.looping = t.looping || step.Node.Op != ir.OpConst
		next := r.Iteration(n.Loop, t.enter(r, n, step, r.Int(0), 1), carried)
		if a := t.axes[len(t.axes)-1]; !a.whole() {
			for i := range next {
				next[i] = a.first.Add(a.place).IfLess(a.extent, next[i], carried[i])
			}
		}
		return next
	}) {
		shares[i].value = v
	}
	return shares
}

func isZero(n *ir.Node) bool { return n.Op == ir.OpConst && n.Imm == 0 }

// combine joins the shares of an axis's lanes: by shuffles within a subgroup, then through scratch. Every thread has
// the same tree, so all get the same bits, and so does every run. If the spare threads have sat the loop out, they get
// the result through scratch.
func (t *team) combine(r *ir.Rewriter, s share, lanes int, satOut bool) ir.Value {
	const radix = 8 // a few more loads are cheaper than another barrier
	v, width, stride, rounds := s.value, t.used*lanes, t.used, 0
	for ; stride < min(width, t.kernel.Subgroup); stride *= 2 {
		v = r.Emit(ir.Node{Op: s.op}, v, r.Emit(ir.Node{Op: ir.OpShuffle, Imm: int32(stride)}, v))
	}
	for ; stride < width || rounds == 0 && satOut && width < t.span(); stride *= radix {
		rounds++
		// Each run of stride threads has met already, so its first ones write for it.
		partners, runs, self := min(radix, width/stride), width/stride, lane(r).Rem(width)
		base, run := lane(r).Div(t.span()).Mul(runs*t.used).Add(self.Rem(t.used)), self.Div(stride)
		if t.copies > 1 {
			base = base.Add(t.copy.Mul(t.teams * runs * t.used))
		}
		cells, writes := t.cells(r, "shares", t.copies*t.teams*runs*t.used), below(r, self.Rem(stride), r.Int(t.used), ir.Value{})
		cells.setIf(below(r, t.rank(r), r.Int(width), writes), base.Add(run.Mul(t.used)), v)
		t.barrier(r)
		first := base.Add(run.Div(partners).Mul(partners * t.used))
		v = r.Reduce(s.op, "partner", partners, func(i ir.Value) ir.Value { return cells.at(first.Add(i.Mul(t.used)), v.Node.Type) })
	}
	// After two rounds, the barrier of each already keeps the other's cells from being overwritten too soon.
	if t.looping && rounds == 1 {
		t.barrier(r)
	}
	if s.start.Node != nil {
		return s.start.Add(v)
	}
	return v
}

// combiner finds the op by which a fold brings terms into its carried value i. There is none if a term depends on
// what is carried: the iterations then cannot be reordered.
func combiner(fold *ir.Node, i int) (ir.Op, bool) {
	carried := func(n *ir.Node) bool { return slices.Contains(fold.Loop.Carried, n) }
	dependents, loopOf := ir.Dependents([]*ir.Node{fold}, carried), resultLoops(fold)
	tainted := func(n *ir.Node) bool { return dependents[n] || carried(n) }

	// leads reports whether n is from with terms brought in by op.
	var leads func(op ir.Op, n, from *ir.Node) bool
	leads = func(op ir.Op, n, from *ir.Node) bool {
		if inner := loopOf[n]; inner != nil {
			loop := inner.Loop
			return len(loop.Carried) == 1 && !tainted(inner.Args[0]) &&
				leads(op, inner.Args[1], from) && leads(op, loop.Next[0], loop.Carried[0])
		}
		at := slices.IndexFunc(n.Args, tainted)
		if at < 0 || slices.ContainsFunc(n.Args[at+1:], tainted) {
			return n == from
		}
		return (n.Op == op || op == ir.OpAdd && n.Op == ir.OpFMA && at == 2) && leads(op, n.Args[at], from)
	}
	for _, op := range []ir.Op{ir.OpAdd, ir.OpMin, ir.OpMax} {
		if leads(op, fold.Loop.Next[i], fold.Loop.Carried[i]) {
			return op, true
		}
	}
	return 0, false
}

// resultLoops maps the results of the loops inside n to those loops.
func resultLoops(n *ir.Node) map[*ir.Node]*ir.Node {
	loops := map[*ir.Node]*ir.Node{}
	for inner := range ir.Walk(n.Loop.Body) {
		if inner.Op == ir.OpLoop {
			for _, result := range inner.Loop.Results {
				loops[result] = inner
			}
		}
	}
	return loops
}
