package main

import (
	"math"
	"math/rand/v2"
	"testing"

	"example.com/nearest/kernels"
)

// Crown holds a kernel to its description. Only other code can show that the description is right.
func TestDistancesAgreeWithPlainGo(t *testing.T) {
	source := rand.NewPCG(3, 4)
	for length := range 70 {
		vectors, query, out := random(source, 3*length), random(source, length), random(source, 3)
		if err := kernels.Distances(vectors, query, out, len(out), length); err != nil {
			t.Fatal(err)
		}
		for v, got := range out {
			want := 0.0
			for i, q := range query {
				want += math.Abs(float64(vectors[v*length+i] - q))
			}
			if near := math.Abs(float64(got)-want) < 1e-4; !near {
				t.Errorf("vector %d of %d floats is at %v, want %v", v, length, got, want)
			}
		}
	}
}
