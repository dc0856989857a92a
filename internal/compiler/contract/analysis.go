package contract

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// analysis walks a description once, and collects what a call must satisfy.
type analysis struct {
	scope    // with no facts
	kernel   *ir.Kernel
	steering map[*ir.Node]bool
	params   []poly
	values   map[*ir.Node]poly
	loops    map[*ir.Node][]*ir.Node // those on whose indexes a value depends
	scanOf   map[*ir.Node][2]poly    // the least and greatest that a load reads

	checks       []step
	scans        []*scan
	starts, ends map[*ir.Buffer][]poly
	folds        []poly // the extents that the caller knows
	err          error
}

func newAnalysis(k *ir.Kernel) *analysis {
	a := &analysis{
		scope: scope{algebra: &algebra{shared: map[string]*atom{}}}, kernel: k, steering: k.Steering(),
		values: map[*ir.Node]poly{}, loops: map[*ir.Node][]*ir.Node{}, scanOf: map[*ir.Node][2]poly{},
		starts: map[*ir.Buffer][]poly{}, ends: map[*ir.Buffer][]poly{},
	}
	a.unknown = a.fresh(atom{op: opUnknown, source: fromNowhere}).poly()
	for i := range k.Params {
		a.params = append(a.params, a.fresh(atom{op: opParam, param: i}).poly())
	}
	return a
}

// body analyses the nodes of a loop that has at most this extent.
func (a *analysis) body(body []*ir.Node, extent poly) loopWork {
	work := loopWork{extent: a.greatest(extent, nil), ops: 1}
	for _, n := range body {
		for _, arg := range n.Args {
			a.loops[n] = union(a.loops[n], a.loops[arg])
		}
		switch {
		case n.Op == ir.OpLoop:
			work.inner = append(work.inner, a.loop(n))
		case n.Op.Loads() || n.Op.Stores():
			a.access(n)
		case n.Op == ir.OpAssume && a.steering[n.Args[0]]:
			a.err = cmp.Or(a.err, errors.New("an address or extent depends on an assumption, which nothing checks"))
		case (n.Op == ir.OpDiv || n.Op == ir.OpRem) && n.Type == ir.Int && a.steering[n]: // it traps even if nothing uses it
			u := a.use(n, n.Args[1], n.Position()+": a divisor")
			u.atLeast(n.Args[1], 1, badDivision)
		}
		if n.Op != ir.OpConst && n.Op != ir.OpParam {
			work.ops++
		}
	}
	return work
}

func union(a, b []*ir.Node) []*ir.Node {
	for _, n := range b {
		if !slices.Contains(a, n) {
			a = append(slices.Clip(a), n)
		}
	}
	return a
}

func (a *analysis) loop(n *ir.Node) loopWork {
	extent := a.value(n.Args[0])
	u := a.use(n.Args[0], n.Args[0], "the extent of axis "+n.Loop.Axis)
	most := u.bound(extent, above)
	if n.Loop.Kind == ir.Fold && n.Args[0].KnownToCaller() {
		a.folds = append(a.folds, most)
	}
	a.values[n.Loop.Index] = a.between(nil, extent.plus(-1))
	for _, v := range append([]*ir.Node{n.Loop.Index}, n.Loop.Carried...) {
		a.loops[v] = union(a.loops[n.Args[0]], []*ir.Node{n})
	}
	for _, v := range n.Loop.Results {
		a.loops[v] = a.loops[n]
	}
	return a.body(n.Loop.Body, most)
}

func (a *analysis) access(n *ir.Node) {
	buf, size := n.Buffer, int64(n.Elem.Size())
	u := a.use(n.Args[0], n.Args[0], fmt.Sprintf("%s: an address in %s", n.Position(), buf.Name))
	address := a.value(n.Args[0]).plus(int64(n.Imm))
	start, end := u.bound(address, below), u.bound(address, above).plus(size)
	u.require(step{fault: wraps, value: end, limit: math.MaxInt32})
	u.require(step{fault: beforeStart, value: start.scaled(-1), buffer: buf})
	if buf.Access == ir.Scratch {
		u.require(step{fault: scratchTooShort, value: end, limit: int64(buf.Size), buffer: buf})
		return
	}
	u.require(step{fault: tooShort, value: end, buffer: buf})
	end = u.unlessEmpty(end)
	a.starts[buf], a.ends[buf] = append(a.starts[buf], start), append(a.ends[buf], end)
	if n.Op != ir.OpLoad || n.Type != ir.Int || buf.Access != ir.Input || !a.steering[n] {
		return
	}

	varying := slices.DeleteFunc(slices.Clone(address), func(t term) bool { return !poly{t}.varies() })
	s := &scan{number: len(a.scans), load: n, start: a.greatest(start, nil), end: end, stride: cmp.Or(varying.content(), size)}
	a.scans = append(a.scans, s)
	extreme := func(o op) poly {
		return a.fresh(atom{op: o, args: holds(n.Elem), source: fromScan, scan: s}).poly()
	}
	least, greatest := extreme(opLeast), extreme(opGreatest)
	if n.Elem != ir.U8 { // a table of 256 entries is no hardship, and spares the scan
		a.scanOf[n] = [2]poly{least, greatest}
	}
	promise := func(low, high poly) {
		a.scanOf[n] = [2]poly{least, greatest}
		u.guards = append(u.guards, end.minus(s.start))
		u.require(step{fault: outOfRange, value: low.minus(least), buffer: buf})
		u.require(step{fault: outOfRange, value: greatest.minus(high), buffer: buf})
	}
	if hasPromise(n) {
		promise(constant(n.Range.Min), constant(n.Range.Max))
	}
	if buf.Layout != nil && buf.Layout.Limit != nil {
		promise(nil, a.value(buf.Layout.Limit).plus(-1))
	}
}

// holds returns the least and greatest integer that an element can be.
func holds(e ir.Elem) []poly {
	bits := 8 * e.Size()
	if e == ir.U8 || e == ir.U16 {
		return []poly{nil, constant(1<<bits - 1)}
	}
	return []poly{constant(-1 << (bits - 1)), constant(1<<(bits-1) - 1)}
}

// hasPromise reports whether a load has a declared range, which passes count on.
func hasPromise(load *ir.Node) bool {
	all := holds(load.Elem)
	least, _ := all[0].constant()
	greatest, _ := all[1].constant()
	return load.Range.Min > least || load.Range.Max < greatest
}

var atomOps = map[ir.Op]op{
	ir.OpMin: opMin, ir.OpMax: opMax, ir.OpIfLess: opIfLess, ir.OpDiv: opDiv, ir.OpRem: opRem, ir.OpAnd: opAnd, ir.OpOr: opOr, ir.OpXor: opXor,
}

// value returns an integer node as a polynomial. The two are equal in a call that passes the checks of its [use].
func (a *analysis) value(n *ir.Node) poly {
	p, known := a.values[n]
	if !known {
		p = a.derive(n)
		a.values[n] = p
	}
	return p
}

func (a *analysis) derive(n *ir.Node) poly {
	extremes, scanned := a.scanOf[n]
	switch {
	case n.Op == ir.OpConst:
		return constant(int64(n.Imm))
	case n.Op == ir.OpParam:
		return a.params[n.Imm]
	case scanned:
		return a.between(extremes[0], extremes[1])
	case n.Op.Loads() && n.Elem.Size() < 4:
		return a.between(holds(n.Elem)[0], holds(n.Elem)[1])
	case n.Op == ir.OpIfLess && n.Args[0].Type != ir.Int:
		return a.apply(opIfLess, a.between(nil, constant(1)), constant(1), a.value(n.Args[2]), a.value(n.Args[3]))
	case !isFollowed(n) && !n.Op.Loads() && n.Range.Max-n.Range.Min < math.MaxUint16:
		return a.between(constant(n.Range.Min), constant(n.Range.Max))
	case !isFollowed(n):
		return a.between(a.unknown.scaled(-1), a.unknown.plus(-1))
	}
	var args []poly
	for _, arg := range n.Args {
		args = append(args, a.value(arg))
	}
	switch n.Op {
	case ir.OpAdd:
		return sum(args...)
	case ir.OpMul, ir.OpShl:
		if n.Op == ir.OpShl {
			args[1] = a.apply(opPower, args[1])
		}
		if overflowing(args[0], args[1]) || len(args[0])*len(args[1]) > 256 { // as in a hash, which may well wrap round
			return a.between(a.unknown.scaled(-2), a.unknown.scaled(2))
		}
		return args[0].times(args[1])
	case ir.OpShr:
		if !a.proves(args[0]) {
			args[0] = a.apply(opUnsigned, args[0])
		}
		return a.apply(opDiv, args[0], a.apply(opPower, args[1]))
	}
	return a.apply(atomOps[n.Op], args...)
}

// isFollowed reports whether the analysis knows how an integer follows from its arguments.
func isFollowed(n *ir.Node) bool {
	_, isAtom := atomOps[n.Op]
	return isAtom || n.Op == ir.OpAdd || n.Op == ir.OpMul || n.Op == ir.OpShl || n.Op == ir.OpShr
}

// A use is the points at which an address, an extent or a divisor matters.
type use struct {
	scope
	of     *analysis
	what   string
	guards []poly // if one of these is below 1, a call has no such point
	seen   map[*ir.Node]bool
}

// use returns the points at which the loops that n depends on have an iteration, and checks v's arithmetic there.
func (a *analysis) use(n, v *ir.Node, what string) *use {
	u := &use{scope: a.scope, of: a, what: what, seen: map[*ir.Node]bool{}}
	for _, loop := range slices.SortedFunc(slices.Values(a.loops[n]), func(m, n *ir.Node) int { return m.ID - n.ID }) {
		extent := a.value(loop.Args[0])
		for _, guard := range u.factors(u.bound(extent, above)) {
			if !u.proves(guard.plus(-1)) && guard.source() != fromNowhere {
				u.guards = append(u.guards, guard)
				u.scope = u.given(guard)
			}
		}
		u.scope = u.given(extent)
	}
	u.exact(v)
	return u
}

// unlessEmpty is p in a call that has such points, and at most 0 in another.
func (u *use) unlessEmpty(p poly) poly {
	for _, guard := range slices.Backward(u.guards) {
		if !u.of.given(constant(1).minus(guard)).proves(p.scaled(-1)) {
			p = u.apply(opIfLess, nil, guard, p, nil)
		}
	}
	return p
}

// require adds a check, unless it cannot fail or another implies it.
func (u *use) require(c step) {
	a := u.of
	if c.fault != tooShort && u.proves(constant(c.limit).minus(c.value)) {
		return
	}
	if c.value.source() == fromNowhere {
		const text = "%s depends on a value that nothing bounds, such as one from an output, from scratch or from a float: " +
			"bound it with And, or with Min and Max before any other arithmetic"
		a.err = cmp.Or(a.err, fmt.Errorf(text, u.what))
	}
	c.value = u.unlessEmpty(c.value)
	implies := func(c, d step) bool {
		return c.fault == d.fault && c.buffer == d.buffer && c.value.stage() <= d.value.stage() && a.proves(c.value.minus(d.value))
	}
	if !slices.ContainsFunc(a.checks, func(d step) bool { return implies(d, c) }) {
		a.checks = append(slices.DeleteFunc(a.checks, func(d step) bool { return implies(c, d) }), c)
	}
}

func (u *use) atLeast(n *ir.Node, least int64, f fault) {
	if p := u.of.value(n); !u.proves(p.plus(-least)) {
		u.require(step{fault: f, value: constant(least).minus(u.bound(p, below))})
	}
}

// exact requires that no arithmetic in n wraps round, in whatever order a pass adds up its terms. A CPU works out some
// parts of an address in 32 bits and others in 64.
func (u *use) exact(n *ir.Node) {
	affine := n.Affine()
	for _, side := range []int64{above, below} {
		parts := []poly{constant(max(side*int64(affine.Const), 0))}
		for _, t := range affine.Terms {
			p := u.of.value(t.Node).scaled(side * int64(t.Factor))
			parts = append(parts, u.greatest(u.bound(p, above), nil))
		}
		total := sum(parts...)
		if side == below {
			total = total.plus(-1)
		}
		u.require(step{fault: wraps, value: total, limit: math.MaxInt32})
	}
	u.inside(n, true)
}

// inside checks the arguments of the terms of a sum. Products need not be exact if only their low bits count.
func (u *use) inside(total *ir.Node, exact bool) {
	for _, t := range total.Affine().Terms {
		n := t.Node
		if u.seen[n] {
			continue
		}
		u.seen[n] = exact || n.Op != ir.OpMul
		switch {
		case n.Op.Loads() && n.Buffer.Access != ir.Input && hasPromise(n):
			u.of.err = cmp.Or(u.of.err, fmt.Errorf("%s depends on the declared range of %s, which only an input's can be held to", u.what, n.Buffer.Name))
		case !isFollowed(n):
		case n.Op == ir.OpAnd && n.Args[1].Op == ir.OpConst && n.Args[1].Imm >= 0:
			u.inside(n.Args[0], false)
		case n.Op == ir.OpMul && !exact:
			u.inside(n.Args[0], false)
			u.inside(n.Args[1], false)
		default:
			u.arguments(n)
		}
	}
}

func (u *use) arguments(n *ir.Node) {
	for _, arg := range n.Args {
		if arg.Type == ir.Int {
			u.exact(arg)
		}
	}
	switch n.Op {
	case ir.OpDiv, ir.OpRem:
		u.atLeast(n.Args[0], 0, badDivision)
	case ir.OpShl, ir.OpShr:
		u.atLeast(n.Args[1], 0, badShift)
		u.require(step{fault: badShift, value: u.bound(u.of.value(n.Args[1]), above).plus(-31)})
	}
}
