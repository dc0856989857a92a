package contract

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crown/crown/ir"
)

// Bounds is a straight-line program that checks a call of one description. [Bounds.Check] runs it, and [Bounds.Go] prints it.
//
// A call that passes touches nothing outside its buffers, whatever they hold. An access needs no bytes if a loop on whose
// index its address depends is empty. Another empty loop round it is no excuse, since passes hoist loads.
type Bounds struct {
	kernel *ir.Kernel
	steps  []step
	scans  int       // how many there could be, by their numbers
	spans  [][2]poly // by slot, the first byte that may be touched and the one after the last

	work          loopWork
	shared, depth poly // as in a launch.Call
}

// A step is a scan, or else a check that a value is not above a limit.
type step struct {
	scan *scan

	fault  fault
	value  poly
	limit  int64
	buffer *ir.Buffer // that the message names; for tooShort, its length is the limit
	blame  *atom      // the least or greatest index that the value follows from, if any
}

// A fault is what is wrong with a call that fails a step. Among steps that follow the same scans, they come in this order.
type fault uint8

const (
	overflows fault = iota // the terms of the value, in floats, add up to more than the check's own integers hold
	outOfRange
	wraps
	badDivision
	badShift
	beforeStart
	tooShort
	scratchTooShort
)

// A scan finds the least and greatest of what a load can read.
type scan struct {
	number     int
	load       *ir.Node
	start, end poly
	stride     int64
}

// loopWork counts a loop's ops as extent * (ops + the work of the inner loops).
type loopWork struct {
	extent poly
	ops    int
	inner  []loopWork
}

// Analyze works out a description's bounds. It is an error if an address depends on something that no check can bound.
func Analyze(k *ir.Kernel) (_ *Bounds, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case tooComplex:
			err = fmt.Errorf("kernel %s: its addresses are too intricate to bound", k.Name)
		default:
			panic(r)
		}
	}()
	if err := Fits(k); err != nil {
		return nil, err
	}
	a := newAnalysis(k)
	b := &Bounds{kernel: k, work: a.body(k.Body, constant(1))}
	if a.err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, a.err)
	}
	for _, buf := range k.Arguments() {
		var span [2]poly
		if len(a.ends[buf]) > 0 {
			span = [2]poly{a.greatest(a.least(a.starts[buf]...), nil), a.greatest(a.ends[buf]...)}
		}
		b.spans = append(b.spans, span)
	}
	if loop := k.Shared(); loop != nil && !a.value(loop.Args[0]).varies() {
		b.shared = a.value(loop.Args[0])
	}
	b.depth = a.greatest(append(a.folds, nil)...)
	b.scans = len(a.scans)
	b.order(a.checks, a.scans)
	return b, nil
}

// order puts each check after the scans that it needs, and so each scan after the checks of its own load. It leaves out
// the scans that nothing needs, and adds a check for each sum that might overflow.
func (b *Bounds) order(checks []step, scans []*scan) {
	needed, visited, summed := map[*scan]bool{}, map[*atom]bool{}, map[string]bool{}
	var visit func(p poly, exact bool)
	visit = func(p poly, exact bool) {
		for a := range p.atoms {
			if visited[a] {
				continue
			}
			visited[a] = true
			if a.op == opLeast || a.op == opGreatest {
				needed[a.scan] = true
				visit(a.scan.start, false)
				visit(a.scan.end, false)
			}
			for _, arg := range a.args {
				visit(arg, true)
			}
		}
		if exact && p.magnitude() > 1.5*(1<<62) && !summed[p.key()] {
			summed[p.key()] = true
			b.steps = append(b.steps, step{fault: overflows, value: p, blame: blame(p)})
		}
	}
	for _, c := range checks {
		if c.fault != tooShort && c.fault != scratchTooShort && c.fault != beforeStart { // whose messages give the value
			content := max(c.value.content(), 1)
			c.value, c.limit = c.value.divided(content), c.limit/content
		}
		visit(c.value, c.fault < tooShort) // An end is known by then to fit 32 bits, and so comes out right.
		c.blame = blame(c.value)
		b.steps = append(b.steps, c)
	}
	for _, span := range b.spans {
		visit(span[0], false)
		visit(span[1], false)
	}
	b.work.each(func(extent poly) { visit(extent, false) })
	for _, s := range scans {
		if needed[s] {
			b.steps = append(b.steps, step{scan: s})
		}
	}
	place := func(s step) int {
		if s.scan != nil {
			return 2*s.scan.number + 1
		}
		return 2 * s.value.stage()
	}
	slot := func(s step) int { return slices.Index(b.kernel.Buffers, s.buffer) }
	slices.SortStableFunc(b.steps, func(s, t step) int {
		return cmp.Or(cmp.Compare(place(s), place(t)), cmp.Compare(s.fault, t.fault), cmp.Compare(slot(s), slot(t)))
	})
}

func (w loopWork) each(visit func(extent poly)) {
	visit(w.extent)
	for _, inner := range w.inner {
		inner.each(visit)
	}
}

// blame returns the index that is likeliest to have made p too large: of those that raise it, the one scanned last.
func blame(p poly) (culprit *atom) {
	best := -1
	var visit func(p poly, side int64, rank int)
	visit = func(p poly, side int64, rank int) {
		for _, t := range p {
			side := side * int64(cmp.Compare(t.factor, 0))
			for _, a := range t.atoms {
				for i, arg := range a.args {
					if a.op == opIfLess && i < 2 { // a condition counts only where no value does
						visit(arg, side, 0)
					} else {
						visit(arg, side, rank)
					}
				}
				if a.op != opLeast && a.op != opGreatest {
					continue
				}
				score := rank * (1 + a.scan.number)
				if (a.op == opGreatest) == (side == above) {
					score <<= 16
				}
				if score > best {
					culprit, best = a, score
				}
			}
		}
	}
	visit(p, above, 1)
	return culprit
}
