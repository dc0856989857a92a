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

// centredBlock is Q4_0 and Q5_0, which have d and codes of that many bits: w = d * (code - middle). The peak takes code 0,
// the end that reaches further.
func centredBlock(bits int) func(dst []byte, src []float32) {
	middle := float32(int(1) << (bits - 1))
	return func(dst []byte, src []float32) {
		d := peak(src) / -middle
		putHalf(dst, d)
		scale, shift, top := reciprocal(d), middle+0.5, 2*middle-1
		for i, x := range src {
			putCode(dst[2:], i, code(x, scale, shift, top))
		}
	}
}

// offsetBlock is Q4_1 and Q5_1, which have d, m and codes of that many bits: w = d*code + m.
func offsetBlock(bits int) func(dst []byte, src []float32) {
	top := float32(int(1)<<bits - 1)
	return func(dst []byte, src []float32) {
		lo, hi := bounds(src)
		d := (hi - lo) / top
		putHalf(dst, d)
		putHalf(dst[2:], lo)
		scale := reciprocal(d)
		for i, x := range src {
			putCode(dst[4:], i, code(x-lo, scale, 0.5, top))
		}
	}
}

// putCode keeps weights 0 to 15 in the low halves of 16 bytes, and 16 to 31 in the high halves. Any fifth bits come before those.
func putCode(dst []byte, i int, c int32) {
	if len(dst) > 16 {
		dst[i>>3] |= byte(c>>4) << (i & 7)
		dst = dst[4:]
	}
	dst[i&15] |= byte(c&15) << (i >> 4 * 4 & 7)
}
