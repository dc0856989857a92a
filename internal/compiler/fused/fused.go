// Package fused is the float32 fused multiply-add that Go lacks.
package fused

import "math"

// MulAdd is a*b + c, rounded once.
//
// The product is exact in a float64, but the sum is rounded there and again to float32. That goes wrong only when
// the first rounding lands on a tie of the second, so only such sums take the slow way.
func MulAdd(a, b, c float32) float32 {
	product := float64(a) * float64(b)
	sum := product + float64(c)
	if math.Float64bits(sum)&(1<<28-1) != 0 {
		return float32(sum)
	}
	// Knuth's two-sum gives what the addition lost. Nudging the sum that way breaks the false tie.
	part := sum - product
	switch lost := (product - (sum - part)) + (float64(c) - part); {
	case lost > 0:
		sum = math.Nextafter(sum, math.Inf(1))
	case lost < 0:
		sum = math.Nextafter(sum, math.Inf(-1))
	}
	return float32(sum)
}
