package ir

import (
	"math"
	"math/bits"
	"slices"
)

// Range is a closed interval of integers. Ranges decide which multiply sequences are safe and which divisions
// cancel.
type Range struct{ Min, Max int64 }

var anyInt = Range{math.MinInt32, math.MaxInt32}

// Within reports whether the range lies inside [lo, hi].
func (r Range) Within(lo, hi int) bool { return r.Min >= int64(lo) && r.Max <= int64(hi) }

// wrapped widens a range that has overflowed.
func (r Range) wrapped() Range {
	if r.Within(math.MinInt32, math.MaxInt32) {
		return r
	}
	return anyInt
}

func (r Range) plus(s Range) Range { return Range{r.Min + s.Min, r.Max + s.Max}.wrapped() }

func (r Range) times(s Range) Range {
	a, b, c, d := r.Min*s.Min, r.Min*s.Max, r.Max*s.Min, r.Max*s.Max
	return Range{min(a, b, c, d), max(a, b, c, d)}.wrapped()
}

func exactly(c int32) Range { return Range{int64(c), int64(c)} }

// rangeOf derives a new node's range from its arguments'. A load keeps the range that was declared for it.
func rangeOf(n *Node, lanes int) Range {
	if n.Type != Int {
		return anyInt
	}
	var a, b Range
	if len(n.Args) > 1 {
		a, b = n.Args[0].Range, n.Args[1].Range
	}
	natural := a.Min >= 0 && b.Min >= 0
	switch n.Op {
	case OpConst:
		return exactly(n.Imm)
	case OpParam:
		return Range{0, math.MaxInt32}
	case OpLane:
		return Range{0, int64(lanes - 1)}
	case OpLoad:
		if n.Range != (Range{}) {
			return n.Range
		}
		return elems[n.Elem].holds
	case OpLookup:
		if n.Imm == 0 {
			return Range{int64(slices.Min([]byte(n.Table))), int64(slices.Max([]byte(n.Table)))}
		}
	case OpAdd:
		return a.plus(b)
	case OpMul:
		return a.times(b)
	case OpDiv:
		return Range{0, max(a.Max, 0) / max(b.Min, 1)}
	case OpRem:
		return Range{0, max(min(a.Max, b.Max-1), 0)}
	case OpMin:
		return Range{min(a.Min, b.Min), min(a.Max, b.Max)}
	case OpMax:
		return Range{max(a.Min, b.Min), max(a.Max, b.Max)}
	case OpAnd:
		switch {
		case natural:
			return Range{0, min(a.Max, b.Max)}
		case a.Min >= 0:
			return Range{0, a.Max}
		case b.Min >= 0:
			return Range{0, b.Max}
		}
	case OpOr, OpXor:
		if natural {
			return Range{0, 1<<bits.Len64(uint64(a.Max|b.Max)) - 1}
		}
	case OpShl:
		if natural && b.Max < 31 {
			return Range{a.Min << b.Min, a.Max << b.Max}.wrapped()
		}
	case OpShr:
		if natural && b.Max < 32 {
			return Range{a.Min >> b.Max, a.Max >> b.Min}
		}
	}
	return anyInt
}
