package codegen

import "github.com/crown/crown/ir"

// inFloats is [contractor.sum] with the products in floats, which hold them and their sum exactly. The unsigned factor is
// still unpacked four at a time, so each product takes a byte's conversion and one multiply-add.
func (c contractor) inFloats(r *ir.Rewriter, terms []ir.Value) ir.Value {
	const most = 1 << 24 / (255 * maxByte)
	a, x, ok := factors(r, terms)
	if !ok || len(terms)%4 != 0 || len(terms) > most || !span(x).Within(-maxByte, maxByte) {
		return total(terms)
	}
	unsigned := c
	unsigned.target.Signed = false
	bias, ok := unsigned.bias(a)
	if !ok {
		return total(terms)
	}
	correction, known := c.known[total(x).Mul(-bias).Node]
	if !known {
		correction = total(x).Mul(-bias)
	}
	a, sum := plus(a, bias), r.Float(0)
	for i := range a {
		code := r.Pack([4]ir.Value(a[i&^3:])).Shr(8 * (i % 4)).And(0xff)
		sum = code.Float().FMA(x[i].Float(), sum)
	}
	return sum.Round().Add(correction)
}
