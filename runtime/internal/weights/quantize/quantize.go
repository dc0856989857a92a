// Package quantize encodes float32 weights in GGUF's tensor types, and decodes those types that are floats.
//
// The bytes are the same on every architecture. Go may fuse a product with a later sum, even across statements,
// unless the product is converted explicitly, so every such product here is written float32(a*b).
package quantize

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/runtime/gguf"
)

// An encoder writes whole blocks. Weights beyond limit would overflow the type or its f16 scales.
type encoder struct {
	encode func(dst []byte, src []float32)
	limit  float32
}

const (
	maxF16  = 65504
	maxBF16 = 0x1.fep127
)

var encoders = map[gguf.Type]encoder{
	gguf.F32:  {encodeF32, math.MaxFloat32},
	gguf.F16:  {encodeF16, maxF16},
	gguf.BF16: {encodeBF16, maxBF16},
	gguf.Q8_0: blockwise(gguf.Q8_0, blockQ8_0),
	gguf.Q4_0: blockwise(gguf.Q4_0, centredBlock(4)),
	gguf.Q4_1: blockwise(gguf.Q4_1, offsetBlock(4)),
	gguf.Q5_0: blockwise(gguf.Q5_0, centredBlock(5)),
	gguf.Q5_1: blockwise(gguf.Q5_1, offsetBlock(5)),
	gguf.Q4_K: blockwise(gguf.Q4_K, blockQ4K),
	gguf.Q5_K: blockwise(gguf.Q5_K, blockQ5K),
	gguf.Q6_K: blockwise(gguf.Q6_K, blockQ6K),
}

func blockwise(t gguf.Type, block func(dst []byte, src []float32)) encoder {
	weights, bytes := t.Block()
	return encoder{limit: maxF16, encode: func(dst []byte, src []float32) {
		clear(dst)
		for ; len(src) > 0; dst, src = dst[bytes:], src[weights:] {
			block(dst[:bytes], src[:weights])
		}
	}}
}

// Append encodes src, a whole number of blocks of type t, and appends the bytes to dst.
// A weight that is not finite, or is too large for the type, is an error.
func Append(dst []byte, t gguf.Type, src []float32) ([]byte, error) {
	e, ok := encoders[t]
	if !ok {
		return dst, fmt.Errorf("cannot encode %v: the supported types are %v", t, slices.Sorted(maps.Keys(encoders)))
	}
	weights, bytes := t.Block()
	if len(src)%weights != 0 {
		return dst, fmt.Errorf("cannot encode %d weights as %v, whose blocks hold %d", len(src), t, weights)
	}
	for _, x := range src {
		if a := abs(x); !(a <= e.limit) {
			if a <= math.MaxFloat32 {
				return dst, fmt.Errorf("the weight %g is too large for %v: convert to F32", x, t)
			}
			return dst, CheckFinite(src)
		}
	}
	start := len(dst)
	dst = append(dst, make([]byte, len(src)/weights*bytes)...)
	e.encode(dst[start:], src)
	return dst, nil
}

// CheckFinite refuses weights of which one is NaN or infinite.
func CheckFinite(weights []float32) error {
	for _, x := range weights {
		if !(abs(x) <= math.MaxFloat32) {
			return fmt.Errorf("a weight is %v: the file is damaged, so download or convert it again", x)
		}
	}
	return nil
}

// putHalf stores x as an f16 and returns the value that a reader will see.
func putHalf(dst []byte, x float32) float32 {
	h := half.FromFloat32(x)
	binary.LittleEndian.PutUint16(dst, h)
	return half.ToFloat32(h)
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// peak returns the first value of the greatest magnitude, with its sign.
func peak(xs []float32) float32 {
	var p, magnitude float32
	for _, x := range xs {
		if a := abs(x); a > magnitude {
			p, magnitude = x, a
		}
	}
	return p
}

func bounds(xs []float32) (lo, hi float32) {
	lo, hi = xs[0], xs[0]
	for _, x := range xs {
		if x < lo {
			lo = x
		}
		if x > hi {
			hi = x
		}
	}
	return lo, hi
}

// reciprocal returns 1/x, or 0 where x is so far below the least f16 that 1/x could overflow.
func reciprocal(x float32) float32 {
	if abs(x) < 1e-20 {
		return 0
	}
	return 1 / x
}

// code returns floor(x*scale + shift), held to 0..top. It clamps first, because converting a float that is out of
// an integer's range gives different results on different architectures.
func code(x, scale, shift, top float32) int32 {
	v := float32(x*scale) + shift
	if v < 0 {
		v = 0
	}
	if v > top {
		v = top
	}
	return int32(v)
}
