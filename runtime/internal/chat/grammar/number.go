package grammar

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

const (
	wholeDigits    = 19 // as many as an int64 has
	fractionDigits = 20
	exponentDigits = 2
)

// A bound is a least or a greatest number.
type bound struct {
	value     *big.Rat
	exclusive bool
}

// within reports whether x is on the bound's good side, which is above it if sign is 1 and below it if -1.
func (b bound) within(x *big.Rat, sign int) bool {
	side := x.Cmp(b.value) * sign
	return side > 0 || side == 0 && !b.exclusive
}

// scaled returns the nearest good number that has so many places, with its point taken out.
func (b bound) scaled(places, sign int) *big.Int {
	value := b.value
	if b.exclusive && places > 0 { // a client that reads a float64 must not round it to the bound
		f, _ := value.Float64()
		if f = math.Nextafter(f, math.Inf(sign)); !math.IsInf(f, 0) {
			value, _ = new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, 64))
		}
	}
	n, rest := new(big.Int).DivMod(new(big.Int).Mul(value.Num(), power(places)), value.Denom(), new(big.Int))
	switch exact := rest.Sign() == 0; {
	case exact && b.exclusive && value == b.value:
		n.Add(n, big.NewInt(int64(sign)))
	case !exact && sign > 0:
		n.Add(n, big.NewInt(1))
	}
	return n
}

func power(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// A numeral is a set of numbers. Each range is of magnitudes, as digits with the last places of them after the point.
type numeral struct {
	positive, negative [2]string // least and greatest; empty if there are none
	places             int
	exponent           bool
}

// numeralOf returns the numbers between two bounds, either of which may be nil.
func numeralOf(least, most *bound, integer bool) numeral {
	n := numeral{places: fractionDigits, exponent: !integer && least == nil && most == nil}
	if integer {
		n.places = 0
	}
	largest, _ := big.NewFloat(math.MaxFloat64).Int(nil)
	hi := largest.Mul(largest, power(n.places))
	lo := new(big.Int).Neg(hi)
	if least != nil {
		lo = greater(lo, least.scaled(n.places, 1))
	}
	if most != nil {
		hi = lesser(hi, most.scaled(n.places, -1))
	}
	n.positive = n.magnitudes(greater(lo, new(big.Int)), hi)
	if lo.Sign() < 0 {
		nearest := new(big.Int) // -0.0 is a number that programs write, and -0 is not such an integer
		if integer {
			nearest.SetInt64(1)
		}
		n.negative = n.magnitudes(greater(new(big.Int).Neg(hi), nearest), new(big.Int).Neg(lo))
	}
	return n
}

func greater(all ...*big.Int) *big.Int { return slices.MaxFunc(all, (*big.Int).Cmp) }
func lesser(all ...*big.Int) *big.Int  { return slices.MinFunc(all, (*big.Int).Cmp) }

func (n numeral) magnitudes(lo, hi *big.Int) (digits [2]string) {
	limit := power(max(wholeDigits+n.places, len(lo.String())+1))
	if hi = lesser(hi, limit.Sub(limit, big.NewInt(1))); lo.Cmp(hi) > 0 {
		return digits
	}
	for i, x := range []*big.Int{lo, hi} {
		text := x.String()
		digits[i] = strings.Repeat("0", max(0, n.places+1-len(text))) + text
	}
	return digits
}

type phase uint8

const (
	inWhole phase = iota
	afterZero
	inFraction
	afterE
	inExponent
)

// A reading is a number's prefix, by what matters of it.
type reading struct {
	negative bool
	phase    phase
	digits   int    // in this phase
	order    [2]int // how they compare with the same digits of each end of the range
}

func (n numeral) machine(b *budget) machine {
	return explore(b, reading{}, func(r reading, id func(reading) int32) state {
		b.spend(500)
		s := state{final: n.ends(r)}
		for _, c := range "+-.0123456789Ee" {
			if next, ok := n.step(r, byte(c)); ok {
				s.edges = append(s.edges, edge{c, c, id(next)})
			}
		}
		return s
	}).trimmed()
}

func (n numeral) limits(r reading) [2]string {
	if r.negative {
		return n.negative
	}
	return n.positive
}

func (n numeral) step(r reading, c byte) (_ reading, ok bool) {
	limits := n.limits(r)
	switch {
	case c == '-' && r == reading{}:
		return reading{negative: true}, true
	case limits[0] == "":
		return r, false
	case c == '+' || c == '-':
		return reading{phase: inExponent}, r.phase == afterE
	case c == 'e' || c == 'E':
		return reading{phase: afterE}, n.exponent && r.phase < afterE && n.ends(r)
	case c == '.':
		return n.point(r), n.places > 0 && r.phase < inFraction && r.digits > 0
	case r.phase >= afterE:
		return reading{phase: inExponent, digits: r.digits + 1}, r.digits < exponentDigits
	case r.phase == afterZero, r.phase == inWhole && r.digits == len(limits[1])-n.places, r.phase == inFraction && r.digits == n.places:
		return r, false
	}
	for i, limit := range limits {
		if limit = n.part(limit, r.phase); r.order[i] == 0 && r.digits < len(limit) {
			r.order[i] = cmp.Compare(c, limit[r.digits])
		}
	}
	if r.digits++; r.phase == inWhole && r.digits == 1 && c == '0' {
		r.phase = afterZero
	}
	return r, true
}

func (n numeral) part(digits string, p phase) string {
	if p == inFraction {
		return digits[len(digits)-n.places:]
	}
	return digits[:len(digits)-n.places]
}

// point ends the whole part, where the longer number is the greater.
func (n numeral) point(r reading) reading {
	for i, limit := range n.limits(r) {
		r.order[i] = cmp.Or(cmp.Compare(r.digits, len(limit)-n.places), r.order[i])
	}
	r.phase, r.digits = inFraction, 0
	return r
}

func (n numeral) ends(r reading) bool {
	if r.digits == 0 || r.phase == inExponent {
		return r.digits > 0
	}
	if r.phase != inFraction {
		r = n.point(r)
	}
	short := r.order[0] == 0 && strings.Trim(n.part(n.limits(r)[0], inFraction)[r.digits:], "0") != ""
	return r.order[0] >= 0 && !short && r.order[1] <= 0
}
