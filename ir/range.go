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

// divided is the range of a quotient or a remainder.
func (r Range) divided(op Op, by Range) Range {
	r = Range{min(r.Min, 0), max(r.Max, 0)}
	switch {
	case by.Min > 0 && op == OpDiv:
		return Range{r.Min / by.Min, r.Max / by.Min}
	case by.Min > 0:
		return Range{max(r.Min, 1-by.Max), min(r.Max, by.Max-1)}
	case by.Min == 0 || op == OpRem:
		return r
	}
	return anyInt
}

func exactly(c int32) Range { return Range{int64(c), int64(c)} }

// rangeOf derives a new node's range from its arguments'. A load keeps the range that was declared for it.
func (b *Builder) rangeOf(n *Node) Range {
	if n.Type != Int {
		return anyInt
	}
	var x, y Range
	if len(n.Args) > 1 {
		x, y = n.Args[0].Range, n.Args[1].Range
	}
	natural := x.Min >= 0 && y.Min >= 0
	switch n.Op {
	case OpConst:
		return exactly(n.Imm)
	case OpParam:
		return Range{0, math.MaxInt32}
	case OpLane:
		return Range{0, int64(b.kernel.Lanes - 1)}
	case OpLoad:
		if n.Range != (Range{}) {
			return n.Range
		}
		return elems[n.Elem].holds
	case OpLookup:
		if n.Imm == 0 {
			return Range{int64(slices.Min([]byte(n.Table))), int64(slices.Max([]byte(n.Table)))}
		}
	case OpPopCount:
		return Range{0, 32}
	case OpAdd:
		return x.plus(y)
	case OpMul:
		return x.times(y)
	case OpDiv, OpRem:
		if b.lowering {
			x, y = Range{0, max(x.Max, 0)}, Range{max(y.Min, 1), max(y.Max, 1)}
		}
		return x.divided(n.Op, y)
	case OpMin:
		return Range{min(x.Min, y.Min), min(x.Max, y.Max)}
	case OpMax:
		return Range{max(x.Min, y.Min), max(x.Max, y.Max)}
	case OpAnd:
		switch {
		case natural:
			return Range{0, min(x.Max, y.Max)}
		case x.Min >= 0:
			return Range{0, x.Max}
		case y.Min >= 0:
			return Range{0, y.Max}
		}
	case OpOr, OpXor:
		if natural {
			return Range{0, 1<<bits.Len64(uint64(x.Max|y.Max)) - 1}
		}
	case OpShl:
		if natural && y.Max < 31 {
			return Range{x.Min << y.Min, x.Max << y.Max}.wrapped()
		}
	case OpShr:
		if natural && y.Max < 32 {
			return Range{x.Min >> y.Max, x.Max >> y.Min}
		}
	}
	return anyInt
}
