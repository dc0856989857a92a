package sample

import "math"

// exp returns e^x for x <= 0, to a relative 1e-8, and 0 below -44, where no integer weight could tell. Each product
// is rounded by a conversion, so that no architecture fuses it with the addition that follows.
func exp(x float64) float64 {
	if x < -44 || math.IsNaN(x) {
		return 0
	}
	k := int64(float64(x*math.Log2E) - 0.5) // the nearest integer, as conversion truncates
	r := x - float64(float64(k)*math.Ln2)
	p := float64(r*(1.0/5040)) + 1.0/720
	p = float64(r*p) + 1.0/120
	p = float64(r*p) + 1.0/24
	p = float64(r*p) + 1.0/6
	p = float64(r*p) + 1.0/2
	p = float64(r*p) + 1
	p = float64(r*p) + 1
	return float64(p * math.Float64frombits(uint64(1023+k)<<52))
}

// random returns 64 bits that depend on its arguments alone. Each is folded in by one step of SplitMix64.
func random(seed uint64, choice, position int) uint64 {
	var z uint64
	for _, word := range [...]uint64{seed, uint64(choice), uint64(position)} {
		z = (z ^ word) + 0x9e3779b97f4a7c15
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		z ^= z >> 31
	}
	return z
}
