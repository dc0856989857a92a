package abi

import (
	"math"
	"math/bits"

	"github.com/crown/crown/internal/compiler/fused"
	"github.com/crown/crown/internal/compiler/half"
)

// These are the ops that portable kernels call because Go has no operator for them.

// FMA is a*b + c, rounded once.
func FMA(a, b, c float32) float32 { return fused.MulAdd(a, b, c) }

// Sqrt is the correctly rounded square root.
func Sqrt(a float32) float32 { return float32(math.Sqrt(float64(a))) }

// Round is the nearest integer, ties to even.
func Round(a float32) int32 { return int32(math.RoundToEven(float64(a))) }

// Float reads bits as a float.
func Float(bits int32) float32 { return math.Float32frombits(uint32(bits)) }

// Bits is a float's bits.
func Bits(a float32) int32 { return int32(math.Float32bits(a)) }

// FromHalf widens an f16.
func FromHalf(h uint16) float32 { return half.ToFloat32(h) }

// ToHalf rounds to an f16.
func ToHalf(a float32) uint16 { return half.FromFloat32(a) }

// PopCount is how many bits are 1.
func PopCount(a int32) int32 { return int32(bits.OnesCount32(uint32(a))) }

// Join makes an integer of two words.
func Join(low, high int32) int64 { return int64(high)<<32 | int64(uint32(low)) }

// FMA64 is [FMA] in 64 bits.
func FMA64(a, b, c float64) float64 { return math.FMA(a, b, c) }

// Sqrt64 is [Sqrt] in 64 bits.
func Sqrt64(a float64) float64 { return math.Sqrt(a) }

// Float64 is [Float] in 64 bits.
func Float64(bits int64) float64 { return math.Float64frombits(uint64(bits)) }

// Bits64 is [Bits] in 64 bits.
func Bits64(a float64) int64 { return int64(math.Float64bits(a)) }

// PopCount64 is [PopCount] in 64 bits.
func PopCount64(a int64) int64 { return int64(bits.OnesCount64(uint64(a))) }

// If is yes or no.
func If[T int32 | float32 | int64 | float64](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
