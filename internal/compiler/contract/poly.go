package contract

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A poly is a polynomial over atoms, in true integers that never wrap round. Its terms are sorted, and none is zero.
type poly []term

type term struct {
	factor int64
	atoms  []*atom // sorted, with one for each power
}

// An atom is an integer that is no sum or product. It is made after all that its arguments and limits are made of.
type atom struct {
	id   int
	op   op
	args []poly

	// varies says that it has many values in one call. Of any other atom, a check can work out the value.
	varies bool
	source source
	param  int   // for opParam
	scan   *scan // for opLeast and opGreatest; otherwise the last that it depends on
}

type op uint8

// The kinds of atom, with their arguments as x, y, z and w.
const (
	opParam    op = iota
	opLeast       // of the indexes that a load can read, which are from x to y
	opGreatest    // likewise
	opUnknown     // 2^31, as the limit of a value that nothing bounds
	opBetween     // some value from x to y: a loop's index, or what is loaded
	opMin
	opMax
	opIfLess // z if x < y, else w
	opDiv    // x is at least 0, and y at least 1
	opRem    // likewise
	opAnd
	opOr
	opXor
	opPower    // 2^x, for x from 0 to 31
	opFill     // x, at least 0, with every bit below its highest set
	opUnsigned // x's 32 bits as a number that is not negative
)

// source is the worst that a value takes to know.
type source uint8

const (
	fromParams source = iota
	fromScan
	fromNowhere
)

// compareAtoms puts last the atom that is to be eliminated first.
func compareAtoms(a, b *atom) int {
	if a.varies == b.varies {
		return cmp.Compare(a.id, b.id)
	}
	if a.varies {
		return 1
	}
	return -1
}

func constant(c int64) poly { return sum(poly{{factor: c}}) }

func (a *atom) poly() poly { return poly{{1, []*atom{a}}} }

// tooComplex is the panic with which an analysis gives up.
type tooComplex struct{}

// checked returns a factor unless its estimate shows that it may have overflowed.
func checked(factor int64, estimate float64) int64 {
	if math.Abs(estimate) > 1.5*(1<<62) {
		panic(tooComplex{})
	}
	return factor
}

func sum(polys ...poly) poly {
	terms := slices.Concat(polys...)
	slices.SortFunc(terms, func(s, t term) int {
		return cmp.Or(cmp.Compare(len(t.atoms), len(s.atoms)), slices.CompareFunc(s.atoms, t.atoms, compareAtoms))
	})
	merged := terms[:0]
	for _, t := range terms {
		if n := len(merged); n > 0 && slices.Equal(merged[n-1].atoms, t.atoms) {
			last := &merged[n-1].factor
			*last = checked(*last+t.factor, float64(*last)+float64(t.factor))
		} else {
			merged = append(merged, t)
		}
	}
	return slices.DeleteFunc(merged, func(t term) bool { return t.factor == 0 })
}

func (p poly) times(q poly) poly {
	product := make(poly, 0, len(p)*len(q))
	for _, s := range p {
		for _, t := range q {
			atoms := slices.Concat(s.atoms, t.atoms)
			slices.SortFunc(atoms, compareAtoms)
			product = append(product, term{checked(s.factor*t.factor, float64(s.factor)*float64(t.factor)), atoms})
		}
	}
	return sum(product)
}

func (p poly) plus(c int64) poly   { return sum(p, constant(c)) }
func (p poly) scaled(c int64) poly { return p.times(constant(c)) }
func (p poly) minus(q poly) poly   { return sum(p, q.scaled(-1)) }

// divided is p / d, where d divides every factor.
func (p poly) divided(d int64) poly {
	q := slices.Clone(p)
	for i := range q {
		q[i].factor /= d
	}
	return q
}

// content is the greatest common divisor of the factors, or 0 if there are none.
func (p poly) content() (d int64) {
	for _, t := range p {
		for r := t.factor; r != 0; {
			d, r = r, d%r
		}
	}
	return max(d, -d)
}

// overflowing reports whether the factors of a product would leave little room for more arithmetic.
func overflowing(p, q poly) bool {
	size := func(p poly) (total float64) {
		for _, t := range p {
			total += math.Abs(float64(t.factor))
		}
		return total
	}
	return size(p)*size(q) > 1<<48
}

func (p poly) constant() (int64, bool) {
	if len(p) == 0 {
		return 0, true
	}
	return p[0].factor, len(p[0].atoms) == 0
}

func (p poly) atoms(yield func(*atom) bool) {
	for _, t := range p {
		for _, a := range t.atoms {
			if !yield(a) {
				return
			}
		}
	}
}

// last is the atom to eliminate first, or nil for a constant.
func (p poly) last() (last *atom) {
	for a := range p.atoms {
		if last == nil || compareAtoms(a, last) > 0 {
			last = a
		}
	}
	return last
}

func (p poly) varies() bool { return p.last() != nil && p.last().varies }

func (p poly) source() (s source) {
	for a := range p.atoms {
		s = max(s, a.source)
	}
	return s
}

// stage is how many of the scans, in their order, come before p can be worked out.
func (p poly) stage() (n int) {
	for a := range p.atoms {
		if a.scan != nil {
			n = max(n, a.scan.number+1)
		}
	}
	return n
}

// split writes p as slope*a + rest. Only the slope has a in it.
func (p poly) split(a *atom) (slope, rest poly) {
	for _, t := range p {
		if i := slices.Index(t.atoms, a); i >= 0 {
			slope = append(slope, term{t.factor, slices.Concat(t.atoms[:i], t.atoms[i+1:])})
		} else {
			rest = append(rest, t)
		}
	}
	return sum(slope), rest
}

// key is the same for equal polynomials alone.
func (p poly) key() string {
	var s strings.Builder
	for _, t := range p {
		fmt.Fprintf(&s, "%+d", t.factor)
		for _, a := range t.atoms {
			fmt.Fprintf(&s, "*%d", a.id)
		}
	}
	return s.String()
}

// magnitude bounds the size of p, and of any part of its sum, in every call. Nothing in p varies.
func (p poly) magnitude() (total float64) {
	for _, t := range p {
		m := math.Abs(float64(t.factor))
		for _, a := range t.atoms {
			m *= a.magnitude()
		}
		total += m
	}
	return total
}

func (a *atom) magnitude() (m float64) {
	values := a.args
	switch a.op {
	case opParam, opUnknown, opPower:
		return 1 << 31
	case opDiv:
		if d, ok := a.args[1].constant(); ok {
			return a.args[0].magnitude() / float64(d)
		}
	case opIfLess:
		values = a.args[2:]
	}
	for _, p := range values {
		m = max(m, p.magnitude())
	}
	if a.op >= opAnd {
		return 2 * m
	}
	return m
}
