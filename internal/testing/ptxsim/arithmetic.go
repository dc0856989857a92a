package ptxsim

import (
	"math"
	"math/bits"

	"github.com/crown/crown/internal/compiler/fused"
	"github.com/crown/crown/internal/compiler/half"
)

// A call is an instruction on a warp. Most compute all 32 lanes, and the warp then puts back the idle ones.
type call struct {
	w  *warp
	in *instruction
}

// at returns an operand's lanes.
func (c call) at(operand int) *lanes { return &c.w.file[c.in.operands[operand]] }

func float(bits uint32) float32 { return math.Float32frombits(bits) }
func raw(f float32) uint32      { return math.Float32bits(f) }

// The next four must stay small enough for the compiler to inline, which is why the warp looks up their operands.

func (c call) one(f func(a uint32) uint32) {
	d, a := c.w.d, c.w.a
	for l := range d {
		d[l] = f(a[l])
	}
}

func (c call) two(f func(a, b uint32) uint32) {
	d, a, b := c.w.d, c.w.a, c.w.b
	for l := range d {
		d[l] = f(a[l], b[l])
	}
}

func (c call) three(f func(a, b, c uint32) uint32) {
	d, a, b, third := c.w.d, c.w.a, c.w.b, c.w.c
	for l := range d {
		d[l] = f(a[l], b[l], third[l])
	}
}

// widen makes 64 bits of one or two sources of 32.
func (c call) widen(f func(a, b uint32) int64) {
	w := c.w
	for l := range w.d {
		n := f(w.b[l], w.c[l])
		w.d[l], w.a[l] = uint32(n), uint32(n>>32)
	}
}

func (c call) addWide() {
	low, high, a0, a1, b0, b1 := c.at(0), c.at(1), c.at(2), c.at(3), c.at(4), c.at(5)
	for l := range low {
		n := (int64(a1[l])<<32 | int64(a0[l])) + (int64(b1[l])<<32 | int64(b0[l]))
		low[l], high[l] = uint32(n), uint32(n>>32)
	}
}

func (c call) divide(f func(a, b uint32) uint32) {
	d, a, b := c.at(0), c.at(1), c.at(2)
	for rest := c.w.mask; rest != 0; rest &= rest - 1 {
		l := first(rest)
		if b[l] == 0 {
			c.fail(l, "divides by zero, which gives an unspecified value") // 9.7.1.8
		}
		d[l] = f(a[l], b[l])
	}
}

// first returns the lowest lane of a mask that is not empty.
func first(mask uint32) int { return bits.TrailingZeros32(mask) & 31 }

// dot is dp4a (9.7.1.23), whose second source has signed bytes. So has the first, if signedA is 1.
func (c call) dot(signedA uint32) {
	d, as, bs, sums := c.at(0), c.at(1), c.at(2), c.at(3)
	// Flipping a byte's top bit and taking away 128 extends its sign.
	biasA, biasB := signedA<<7, uint32(1<<7)
	for l := range d {
		a, b := as[l]^biasA*0x01010101, bs[l]^biasB*0x01010101
		d[l] = sums[l] + (a&255-biasA)*(b&255-biasB) + (a>>8&255-biasA)*(b>>8&255-biasB) +
			(a>>16&255-biasA)*(b>>16&255-biasB) + (a>>24-biasA)*(b>>24-biasB)
	}
}

// signedField is bfe.s32 (9.7.1.19). Bits past the top repeat the sign.
func signedField(a, at, n uint32) uint32 {
	if n = min(n&255, 32); n == 0 {
		return 0
	}
	return uint32(int32(a) >> uint8(at) << (32 - n) >> (32 - n))
}

// permute is prmt (9.7.9.7). Each nibble of selectors picks a byte of {b, a}, or with its top bit that byte's sign.
func permute(a, b, selectors uint32) (d uint32) {
	source := uint64(b)<<32 | uint64(a)
	for i := range 4 {
		s := selectors >> (4 * i)
		d |= uint32(uint8(int8(source>>(s&7*8))>>(s>>3&1*7))) << (8 * i)
	}
	return d
}

func (c call) mulAdd() {
	w := c.w
	for l := range w.d {
		w.d[l] = raw(fused.MulAdd(float(w.a[l]), float(w.b[l]), float(w.c[l])))
	}
}

// squareRoot rounds twice, which is harmless for a root when the first precision is over twice the second.
func squareRoot(a uint32) uint32 { return raw(float32(math.Sqrt(float64(float(a))))) }

// nearestInteger is cvt.rni.s32.f32 (9.7.9.21), which clamps, and makes 0 of a NaN.
func nearestInteger(a uint32) uint32 {
	x := float64(float(a))
	if math.IsNaN(x) {
		return 0
	}
	return uint32(int32(max(math.MinInt32, min(math.MaxInt32, math.RoundToEven(x)))))
}

// A relation has a 1 for each order of two numbers in which it holds.
type relation struct{ less, equal, greater uint32 }

// compare is setp. A float64 holds any operand exactly.
func (c call) compare(r relation, number func(uint32) float64) {
	var holds uint32
	for l, bits := range c.w.a {
		switch a, b := number(bits), number(c.w.b[l]); {
		case a < b:
			holds |= r.less << l
		case a == b:
			holds |= r.equal << l
		case a > b:
			holds |= r.greater << l
		}
	}
	p := &c.w.d[0]
	*p = *p&^c.w.mask | holds&c.w.mask
}

func (c call) choose() {
	d, a, b, p := c.at(0), c.at(1), c.at(2), c.at(3)[0]
	for l := range d {
		d[l] = b[l] ^ (a[l]^b[l])&-(p>>l&1)
	}
}

func (c call) move() {
	for i := range int(c.in.results) {
		*c.at(i) = *c.at(int(c.in.results) + i)
	}
}

func (c call) unpack() {
	low, high := c.at(0), c.at(1)
	for l, a := range c.at(2) {
		low[l], high[l] = a, a>>16
	}
}

func (c call) param() {
	for i := range int(c.in.results) {
		c.at(i).fill(uint32(c.w.params[c.in.offset] >> (32 * i)))
	}
}

// twoHalves is cvt.rn.f16x2.f32 (9.7.9.21), whose first source goes to the upper half.
func twoHalves(a, b uint32) uint32 {
	return uint32(half.FromFloat32(float(a)))<<16 | uint32(half.FromFloat32(float(b)))
}
