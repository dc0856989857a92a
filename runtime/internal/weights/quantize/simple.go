package quantize

import "math"

// The formats in this file hold 32 weights under one f16 scale, which the block's extremes fix.

// blockQ8_0 writes d and 32 signed bytes: w = d * code.
func blockQ8_0(dst []byte, src []float32) {
	d := abs(peak(src)) / 127
	putHalf(dst, d)
	scale := reciprocal(d)
	for i, x := range src {
		// Exact in float64, so this rounds halves away from zero.
		v := float64(float32(x * scale))
		dst[2+i] = byte(int32(v + math.Copysign(0.5, v)))
	}
}

// blockQ4_0 writes d and 32 nibbles: w = d * (code - 8). The peak takes code 0, the end that reaches further.
func blockQ4_0(dst []byte, src []float32) {
	d := peak(src) / -8
	putHalf(dst, d)
	scale := reciprocal(d)
	for i, x := range src {
		putNibble(dst[2:], i, code(x, scale, 8.5, 15))
	}
}

// blockQ4_1 writes d, m and 32 nibbles: w = d*code + m.
func blockQ4_1(dst []byte, src []float32) {
	lo, hi := bounds(src)
	d := (hi - lo) / 15
	putHalf(dst, d)
	putHalf(dst[2:], lo)
	scale := reciprocal(d)
	for i, x := range src {
		putNibble(dst[4:], i, code(x-lo, scale, 0.5, 15))
	}
}

// blockQ5_0 writes d, 32 fifth bits and 32 nibbles: w = d * (code - 16).
func blockQ5_0(dst []byte, src []float32) {
	d := peak(src) / -16
	putHalf(dst, d)
	scale := reciprocal(d)
	for i, x := range src {
		c := code(x, scale, 16.5, 31)
		dst[2+i>>3] |= byte(c>>4) << (i & 7)
		putNibble(dst[6:], i, c)
	}
}

// blockQ5_1 writes d, m, 32 fifth bits and 32 nibbles: w = d*code + m.
func blockQ5_1(dst []byte, src []float32) {
	lo, hi := bounds(src)
	d := (hi - lo) / 31
	putHalf(dst, d)
	putHalf(dst[2:], lo)
	scale := reciprocal(d)
	for i, x := range src {
		c := code(x-lo, scale, 0.5, 31)
		dst[4+i>>3] |= byte(c>>4) << (i & 7)
		putNibble(dst[8:], i, c)
	}
}

// putNibble keeps weights 0 to 15 in the low halves of 16 bytes, and 16 to 31 in the high halves.
func putNibble(dst []byte, i int, c int32) {
	dst[i&15] |= byte(c&15) << (i >> 4 * 4 & 7)
}
