// Package half converts between float32 and IEEE 754 binary16, with the bits that F16C and arm64 give.
package half

import "math"

// ToFloat32 widens h, which is exact.
func ToFloat32(h uint16) float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case rest > 0x7c00: // NaN, made quiet
		return math.Float32frombits(sign | 0x7fc00000 | rest<<13)
	case rest == 0x7c00:
		return math.Float32frombits(sign | 0x7f800000)
	case rest < 0x400: // subnormal: a count of 2^-24
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	}
	return math.Float32frombits(sign | (rest<<13 + (127-15)<<23))
}

// FromFloat32 rounds f to the nearest binary16, ties to even.
func FromFloat32(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, rest := uint16(bits>>16)&0x8000, bits&0x7fffffff
	switch {
	case rest > 0x7f800000:
		return sign | 0x7e00 | uint16(rest>>13)&0x3ff
	case rest >= (127+16)<<23:
		return sign | 0x7c00
	case rest < (127-14)<<23: // Beside 0.5 a float32's last place is 2^-24, so the addition does the rounding.
		return sign | uint16(math.Float32bits(math.Float32frombits(rest)+0.5)-math.Float32bits(0.5))
	}
	rest += 0xfff + rest>>13&1
	return sign | uint16((rest-(127-15)<<23)>>13)
}
