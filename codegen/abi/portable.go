package abi

import (
	"math"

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

// If is yes or no.
func If[T int32 | float32](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
