package contract

import (
	"fmt"
	"math"
	"slices"
)

// algebra makes the atoms of one analysis, and shares those that are equal.
type algebra struct {
	shared  map[string]*atom
	made    int
	unknown poly
	fuel    int // how many more steps the proof in progress may take
	steps   int // of all the searches for a bound
}

// Both searches are exponential at worst. A proof that runs out fails, which costs a check at run time at most.
const (
	proofSteps = 1000
	boundSteps = 200_000
)

// A scope is some of the points that a call visits: those at which each of its facts is at least 1.
type scope struct {
	*algebra
	facts []poly
}

func (s scope) given(facts ...poly) scope {
	s.facts = slices.Clip(s.facts)
	for _, fact := range facts {
		s.facts = append(s.facts, s.factors(fact)...)
	}
	return s
}

// factors returns what must each be at least 1 for the fact to be.
func (s scope) factors(fact poly) (all []poly) {
	if len(fact) != 1 || fact[0].factor < 0 || slices.ContainsFunc(fact[0].atoms, func(a *atom) bool { return a.op != opParam }) {
		return []poly{fact}
	}
	for _, a := range fact[0].atoms {
		all = append(all, a.poly())
	}
	return all
}

// fresh returns an atom that equals no other.
func (g *algebra) fresh(a atom) *atom {
	g.made++
	a.id = g.made
	for _, arg := range a.args {
		for b := range arg.atoms {
			a.varies, a.source = a.varies || b.varies, max(a.source, b.source)
			if b.scan != nil && (a.scan == nil || b.scan.number > a.scan.number) {
				a.scan = b.scan
			}
		}
	}
	return &a
}

func (g *algebra) between(least, greatest poly) poly {
	return g.fresh(atom{op: opBetween, args: []poly{least, greatest}, varies: true}).poly()
}

// apply returns op of the arguments. If those do not vary it clamps them to what the op takes, so that the atom has a
// value, within its limits, even in a call that never gets to it.
func (g *algebra) apply(o op, args ...poly) poly {
	always, content := scope{algebra: g}, int64(1)
	fixed := !slices.ContainsFunc(args, poly.varies)
	switch {
	case o == opMin || o == opMax || o == opIfLess: // a common factor stays outside, where it can cancel
		values := args[len(args)-2:]
		content = max(slices.Concat(values...).content(), 1)
		values[0], values[1] = values[0].divided(content), values[1].divided(content)
	case !fixed:
	case o == opDiv || o == opRem:
		args[0], args[1] = always.greatest(args[0], nil), always.greatest(args[1], constant(1))
	case o == opPower:
		args[0] = always.least(always.greatest(args[0], nil), constant(31))
	case o == opFill:
		args[0] = always.greatest(args[0], nil)
	case o == opUnsigned:
		o, args = opAnd, append(args, constant(math.MaxUint32))
	}
	key, constants := fmt.Sprint(o), true
	for _, arg := range args {
		key, constants = key+" "+arg.key(), constants && arg.last() == nil
	}
	if constants {
		return constant(new(values).atom(&atom{op: o, args: args})).scaled(content)
	}
	if g.shared[key] == nil {
		g.shared[key] = g.fresh(atom{op: o, args: args})
	}
	return g.shared[key].poly().scaled(content)
}

// greatest returns the greatest of some values.
func (s scope) greatest(values ...poly) poly {
	var kept []poly
	for _, p := range values {
		if !slices.ContainsFunc(kept, func(q poly) bool { return s.proves(q.minus(p)) }) {
			kept = append(slices.DeleteFunc(kept, func(q poly) bool { return s.proves(p.minus(q)) }), p)
		}
	}
	result := kept[0]
	for _, p := range kept[1:] {
		if result.startsNegative() && p.startsNegative() { // as a person would write it
			result = s.apply(opMin, result.scaled(-1), p.scaled(-1)).scaled(-1)
		} else {
			result = s.apply(opMax, result, p)
		}
	}
	return result
}

func (p poly) startsNegative() bool { return len(p) == 0 || p[0].factor < 0 }

func (s scope) least(values ...poly) poly {
	negated := make([]poly, len(values))
	for i, p := range values {
		negated[i] = p.scaled(-1)
	}
	return s.greatest(negated...).scaled(-1)
}

// ifNatural is yes in a call where x is at least 0, and no in another.
func (s scope) ifNatural(x, yes, no poly) poly {
	switch {
	case s.proves(x):
		return yes
	case s.proves(constant(-1).minus(x)):
		return no
	}
	return s.apply(opIfLess, x, nil, no, yes)
}

// A branch is a value that an atom has in part of a scope.
type branch struct {
	scope
	value poly
}

// branches covers the scope, for an atom that chooses between two values.
func (s scope) branches(a *atom) (all []branch) {
	var yes, no poly
	switch a.op {
	case opMin:
		yes, no = a.args[0], a.args[1]
	case opMax:
		yes, no = a.args[1], a.args[0]
	case opIfLess:
		yes, no = a.args[2], a.args[3]
	default:
		return nil
	}
	gap := a.args[1].minus(a.args[0])
	switch {
	case s.proves(gap.plus(-1)):
		return []branch{{s, yes}}
	case s.proves(gap.scaled(-1)):
		return []branch{{s, no}}
	}
	return []branch{{s.given(gap), yes}, {s.given(constant(1).minus(gap)), no}}
}

// The sides of a value, as the sign with which a limit is compared.
const (
	below int64 = -1
	above int64 = 1
)

// limits returns values that are each on that side of the atom or equal to it, and are made of earlier atoms.
func (s scope) limits(a *atom, side int64) []poly {
	limits := s.ownLimits(a, side)
	for _, fact := range s.facts {
		if fact.last() != a {
			continue
		}
		slope, rest := fact.split(a)
		if c, ok := slope.constant(); ok && c == -side {
			limits = append(limits, rest.plus(-1).scaled(side))
		}
	}
	return limits
}

func (s scope) ownLimits(a *atom, side int64) []poly {
	either := func(low, high poly) []poly {
		if side == below {
			return []poly{low}
		}
		return []poly{high}
	}
	var x, y poly
	if len(a.args) > 0 {
		x, y = a.args[0], a.args[min(1, len(a.args)-1)]
	}
	switch a.op {
	case opParam:
		return either(nil, constant(math.MaxInt32))
	case opUnknown:
		return []poly{constant(1 << 31)}
	case opLeast, opGreatest, opBetween:
		return either(x, y)
	case opMin, opMax:
		if (a.op == opMin) == (side == above) {
			return []poly{x, y}
		}
	case opRem:
		if side == above {
			return []poly{x, y.plus(-1)}
		}
		return []poly{nil}
	case opAnd:
		naturals := slices.DeleteFunc([]poly{x, y}, func(p poly) bool { return !s.proves(p) })
		if side == above && len(naturals) > 0 {
			return naturals
		}
		if len(naturals) > 0 {
			return []poly{nil}
		}
	}
	switch {
	case a.op == opMin || a.op == opMax || a.op == opIfLess:
		return nil
	case a.varies:
		return []poly{s.interval(a.op, x, y, side)}
	case side == below && a.op == opPower:
		return []poly{constant(1)}
	case side == below && s.proves(x) && s.proves(y), side == below && a.op == opDiv:
		return []poly{nil}
	case a.magnitude() <= 1<<31:
		return []poly{constant(side * int64(a.magnitude()))}
	}
	return nil
}

// interval is a limit of an op that varies, from the bounds of its arguments.
func (s scope) interval(o op, x, y poly, side int64) poly {
	pick := func(low, high poly) poly {
		if side == below {
			return low
		}
		return high
	}
	anything := pick(constant(math.MinInt32), constant(math.MaxInt32))
	if max(x.source(), y.source()) == fromNowhere {
		anything = pick(s.unknown.scaled(-1), s.unknown.plus(-1))
	}
	switch o {
	case opDiv:
		return s.apply(opDiv, s.bound(x, side), s.bound(y, -side))
	case opPower:
		return s.apply(opPower, s.bound(x, side))
	case opUnsigned:
		return s.ifNatural(s.bound(x, below), s.bound(x, side), pick(nil, constant(math.MaxUint32)))
	case opAnd: // the mask is usually the one that needs no scan
		if x.source() < y.source() {
			y = x
		}
		return s.ifNatural(s.bound(y, below), pick(nil, s.bound(y, above)), anything)
	}
	x, y, lowest := s.bound(x, above), s.bound(y, above), s.least(s.bound(x, below), s.bound(y, below))
	bits := s.least(s.apply(opOr, x, s.apply(opFill, y)), s.apply(opOr, y, s.apply(opFill, x)))
	return s.ifNatural(lowest, pick(nil, bits), anything)
}

// proves reports whether p is sure to be at least 0 throughout the scope.
func (s scope) proves(p poly) bool {
	a := p.last()
	if a == nil {
		c, _ := p.constant()
		return c >= 0
	}
	if s.fuel == 0 { // no proof is in progress
		s.fuel = proofSteps
		defer func() { s.fuel = 0 }()
	}
	slope, rest := p.split(a)
	if s.fuel == 1 {
		return false
	}
	s.fuel--
	for _, side := range []int64{below, above} {
		holds := func(limit poly) bool { return !overflowing(slope, limit) && s.proves(sum(slope.times(limit), rest)) }
		if s.proves(slope.scaled(-side)) && slices.ContainsFunc(s.limits(a, side), holds) {
			return true
		}
	}
	branches := s.branches(a)
	fails := func(b branch) bool { return overflowing(slope, b.value) || !b.proves(sum(slope.times(b.value), rest)) }
	return len(branches) > 0 && !slices.ContainsFunc(branches, fails)
}

// bound returns a value that does not vary, and that p does not pass on that side anywhere in the scope.
//
// It replaces the last atom by the limit that the sign of its slope calls for, until none varies. A limit is made of
// earlier atoms, which may cancel: start[r] + j becomes start[r+1] - 1, where j is below start[r+1] - start[r].
func (s scope) bound(p poly, side int64) poly {
	if side == below {
		return s.bound(p.scaled(-1), above).scaled(-1)
	}
	if !p.varies() {
		return p
	}
	s.steps++
	if s.steps > boundSteps {
		panic(tooComplex{})
	}
	a := p.last()
	slope, rest := p.split(a)
	switch {
	case s.proves(slope):
		return s.boundAt(a, above, slope, rest)
	case s.proves(slope.scaled(-1)):
		return s.boundAt(a, below, slope, rest)
	}
	return s.greatest(s.boundAt(a, above, slope, rest), s.boundAt(a, below, slope, rest))
}

// boundAt bounds slope*a + rest from above, with a at one side. Of several bounds it keeps those that cost least to know.
func (s scope) boundAt(a *atom, side int64, slope, rest poly) poly {
	var bounds, ofBranches []poly
	for _, limit := range s.limits(a, side) {
		bounds = append(bounds, s.bound(sum(slope.times(limit), rest), above))
	}
	if a.op == opIfLess || a.op == opMin && side == below || a.op == opMax && side == above {
		for _, b := range s.branches(a) {
			if a.op != opIfLess { // the other value covers what the fact would rule out
				b.scope = s
			}
			ofBranches = append(ofBranches, b.bound(sum(slope.times(b.value), rest), above))
		}
		bounds = append(bounds, s.greatest(ofBranches...))
	}
	cheapest := fromNowhere
	for _, p := range bounds {
		cheapest = min(cheapest, p.source())
	}
	return s.least(slices.DeleteFunc(bounds, func(p poly) bool { return p.source() > cheapest })...)
}
