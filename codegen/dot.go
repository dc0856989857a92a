package codegen

import (
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// dot turns integer sums of byte products into the target's dot-product ops.
//
// The target wants one factor in a given range, unsigned or signed. Adding a bias puts it there, and
//
//	Σ a·x = Σ (a+bias)·x − bias·Σ x.
//
// The last term is taken from an [ir.OpAssume] if the description has one for it. A description's zero point thus
// costs nothing per weight, and that no overflow can happen follows from the ranges alone.
func dot(_ *ir.Kernel, s Schedule, t Target) ir.Rule {
	c := contractor{target: t, known: map[*ir.Node]ir.Value{}, copies: 1}
	c.staged = t.Matrix == ir.Shape{} && s.has(func(s Split) bool { return s.Matrix })
	for _, split := range s.Axes {
		c.copies *= max(split.Tile, 1) * max(split.Streams, 1)
	}
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op == ir.OpAssume {
			c.known[r.Image(n.Args[0]).Node] = r.Image(n.Args[1])
			return true
		}
		if n.Op != ir.OpLoop || !isIntSum(n.Loop) || s.Axes[n.Loop.Axis].Lanes > 1 {
			return false
		}
		extent, _ := n.Args[0].Const()
		terms := make([]ir.Value, extent)
		for i := range terms {
			terms[i] = r.Iteration(n.Loop, r.Int(i), nil)[0]
		}
		if s.Axes[n.Loop.Axis].Floats {
			r.Bind(n.Loop.Results[0], c.inFloats(r, terms))
			return true
		}
		c.sums = max(s.Axes[n.Loop.Axis].Sums, 1)
		r.Bind(n.Loop.Results[0], c.sum(r, terms))
		return true
	}
}

func isIntSum(loop *ir.Loop) bool {
	return loop.Kind == ir.Reduce && loop.Combine == ir.OpAdd && len(loop.Next) == 1 && loop.Next[0].Type == ir.Int
}

type contractor struct {
	target Target
	known  map[*ir.Node]ir.Value
	copies int  // that tiling will make of a sum
	sums   int  // accumulators for the sum at hand
	staged bool // a GPU's matrix unit will take the sum, from factors that a whole tile shares
}

const maxByte = 127 // the magnitude allowed in the signed factor

func (c contractor) sum(r *ir.Rewriter, terms []ir.Value) ir.Value {
	a, x, ok := factors(r, terms)
	if !ok || c.target.Dot == DotNone || len(terms)%4 != 0 {
		return total(terms)
	}
	if bias, ok := c.bias(a); ok && span(x).Within(-maxByte, maxByte) {
		return c.products(r, plus(a, bias), x, c.correction(r, x, bias))
	}
	if isByte(span(a)) && isByte(span(x)) {
		return c.anyBytes(r, a, x)
	}
	return total(terms)
}

// factors splits each term into a product. The second factor is a signed byte without -128, if either is.
func factors(r *ir.Rewriter, terms []ir.Value) (a, x []ir.Value, ok bool) {
	for _, term := range terms {
		if term.Node.Op != ir.OpMul || term.Node.Args[1].Op == ir.OpConst {
			return nil, nil, false
		}
		a, x = append(a, r.Value(term.Node.Args[0])), append(x, r.Value(term.Node.Args[1]))
	}
	if !span(x).Within(-maxByte, maxByte) {
		a, x = x, a
	}
	return a, x, true
}

// anyBytes is Σ a·x for bytes that use their whole range. The extra work goes to the factor with the simpler address, which
// a tile is likelier to share.
func (c contractor) anyBytes(r *ir.Rewriter, a, x []ir.Value) ir.Value {
	signed := func(v []ir.Value) bool { return span(v).Within(-128, 127) }
	if simpler := addressTerms(a[0].Node) < addressTerms(x[0].Node); simpler == (c.target.Dot == DotQuads) {
		a, x = x, a
	}
	switch {
	case signed(x):
	case signed(a):
		a, x = x, a
	default:
		return c.anyBytes(r, a, plus(x, -128)).Add(c.anyBytes(r, a, slices.Repeat([]ir.Value{r.Int(1)}, len(a))).Mul(128))
	}
	if c.target.Dot == DotQuads {
		bias, _ := c.bias(a)
		return c.products(r, plus(a, bias), x, c.correction(r, x, bias))
	}
	// A pair of products fits 16 bits if one factor has only seven, so its top bit is multiplied apart.
	sum, top := r.Int(0), int32(128)
	if signed(a) {
		top = -128
	}
	for i := 0; i < len(a); i += 4 {
		word, other := r.Pack([4]ir.Value(a[i:])), r.Pack([4]ir.Value(x[i:]))
		digit := func(bits ir.Value, weight int32) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpWiden, Imm: weight}, r.Emit(ir.Node{Op: ir.OpPairs, Imm: c.signed()}, bits, other))
		}
		sum = sum.Add(digit(word.And(everyByte(0x7f)), 1)).Add(digit(word.Shr(7).And(everyByte(1)), top))
	}
	return sum
}

// addressTerms counts the terms in the address that a byte comes from.
func addressTerms(n *ir.Node) int {
	for !n.Op.Loads() && len(n.Args) > 0 {
		n = n.Args[0]
	}
	if !n.Op.Loads() {
		return 0
	}
	return len(n.Args[0].Affine().Terms)
}

// signed is the Imm of the target's products.
func (c contractor) signed() int32 {
	if c.target.Signed {
		return 1
	}
	return 0
}

// bias finds what to add to a so that it fits the target. Best is to cancel a constant that a adds anyway, unless a is
// staged: adding that once then costs less than a correction to each sum.
func (c contractor) bias(a []ir.Value) (int, bool) {
	if c.staged && span(a).Within(-128, 127) {
		return 0, true
	}
	low := 0
	if c.target.Signed {
		low = -128
	}
	for _, bias := range []int{-int(a[0].Node.Affine().Const), 0, low - int(span(a).Min)} {
		if span(a).Within(low-bias, low+255-bias) {
			return bias, true
		}
	}
	return 0, false
}

// correction is −bias·Σ x.
func (c contractor) correction(r *ir.Rewriter, x []ir.Value, bias int) ir.Value {
	if bias == 0 {
		return r.Int(0)
	}
	if known, ok := c.known[total(x).Mul(-bias).Node]; ok {
		return known
	}
	ones := make([]ir.Value, len(x))
	for i := range ones {
		ones[i] = r.Int(1)
	}
	return c.products(r, ones, x, r.Int(0)).Mul(-bias)
}

// products is sum + Σ a·x.
func (c contractor) products(r *ir.Rewriter, a, x []ir.Value, sum ir.Value) ir.Value {
	signed := c.signed()
	word := func(bytes []ir.Value, i int) ir.Value { return r.Pack([4]ir.Value(bytes[i:])) }
	if c.target.Dot == DotQuads {
		sums := append([]ir.Value{sum}, slices.Repeat([]ir.Value{r.Int(0)}, c.sums-1)...)
		for quad := range len(a) / 4 {
			own := &sums[quad%c.sums]
			*own = r.Emit(ir.Node{Op: ir.OpDot4, Imm: signed}, word(a, 4*quad), word(x, 4*quad), *own)
		}
		return total(sums)
	}

	// A pair's products are added in 16 bits, and so are as many pairs as are sure to fit. When not even one is,
	// as for unsigned bytes, the two nibbles are multiplied apart.
	type digit struct {
		of     func(word ir.Value) ir.Value
		weight int32
	}
	other := max(span(x).Max, -span(x).Min, 1)
	digits, largest := []digit{{of: func(w ir.Value) ir.Value { return w }, weight: 1}}, max(span(a).Max, -span(a).Min, 1)
	if 2*largest*other > math.MaxInt16 {
		digits, largest = []digit{
			{of: func(w ir.Value) ir.Value { return w.And(0x0f0f0f0f) }, weight: 1},
			{of: func(w ir.Value) ir.Value { return w.Shr(4).And(0x0f0f0f0f) }, weight: 16},
		}, 15
	}
	fit := int(math.MaxInt16 / (2 * largest * other))
	// One digit follows the other, so that a tile holds the 16-bit sums of just one and loads its words twice. Words
	// that were computed would have to be kept instead, so a tile with room for both sums takes them together.
	const roomy = 4
	together := 1
	if a[0].Node.Op != ir.OpLoad && c.copies <= roomy {
		together = len(digits)
	}
	for digits := range slices.Chunk(digits, together) {
		runs := make([]ir.Value, len(digits))
		for quad := range len(a) / 4 {
			for i, d := range digits {
				pairs := r.Emit(ir.Node{Op: ir.OpPairs, Imm: signed}, d.of(word(a, 4*quad)), word(x, 4*quad))
				if quad%fit != 0 {
					pairs = r.Emit(ir.Node{Op: ir.OpAdd16}, runs[i], pairs)
				}
				if runs[i] = pairs; (quad+1)%fit == 0 || quad+1 == len(a)/4 {
					sum = sum.Add(r.Emit(ir.Node{Op: ir.OpWiden, Imm: d.weight}, pairs))
				}
			}
		}
	}
	return sum
}

func plus(values []ir.Value, c int) []ir.Value {
	sums := make([]ir.Value, len(values))
	for i, v := range values {
		sums[i] = v.Add(c)
	}
	return sums
}

func total(values []ir.Value) ir.Value {
	sum := values[0]
	for _, v := range values[1:] {
		sum = sum.Add(v)
	}
	return sum
}

// span is the least range that holds all of the values.
func span(values []ir.Value) ir.Range {
	all := values[0].Node.Range
	for _, v := range values {
		all = ir.Range{Min: min(all.Min, v.Node.Range.Min), Max: max(all.Max, v.Node.Range.Max)}
	}
	return all
}
