package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAStripeIsCompletedOnceAndByItsLastPlaces(t *testing.T) {
	var s stripes // which every round leaves ready for the next
	random := rand.New(rand.NewPCG(1, 0))
	for range 500 {
		lines, size := 1+random.IntN(3), 1+random.IntN(8)
		places := size * (1 + random.IntN(6))
		var runs []part
		for line := range lines {
			for from := 0; from < places; from = runs[len(runs)-1].to {
				runs = append(runs, part{line, from, min(from+1+random.IntN(3*size), places)})
			}
		}
		random.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
		s.plan(lines, places, size)
		done, completed := make([]bool, lines*places), make([]int, lines*places)
		for _, r := range runs {
			for i := r.from; i < r.to; i++ {
				done[r.index*places+i] = true
			}
			first, end := s.done(r.index, r.from, r.to)
			for i := first; i < end; i++ {
				if slices.Contains(done[r.index*places+i/size*size:][:size], false) {
					t.Fatalf("stripes of %d: %v completes [%d, %d) too soon, in %v", size, r, first, end, runs)
				}
				completed[r.index*places+i]++
			}
		}
		if slices.Min(completed) != 1 || slices.Max(completed) != 1 {
			t.Fatalf("stripes of %d: %v complete the places %v times", size, runs, completed)
		}
	}
}
