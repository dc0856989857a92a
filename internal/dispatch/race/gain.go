package race

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"
)

// Gain is how many times as fast one thing is as another, with a 95% confidence interval.
type Gain struct {
	Ratio, Low, High float64
	Rounds           int
}

// SureRounds is the fewest rounds that have such an interval: six of a kind come up once in 32 tries.
// With fewer, Low and High are just the extremes.
const SureRounds = 6

// Compare pairs the times of each round, which cancels a box's drift. The ratio is the median of theirs, and the
// interval is the sign test's, which assumes nothing of how noise is distributed.
func Compare(base, other []time.Duration) Gain {
	ratios := make([]float64, min(len(base), len(other)))
	for i := range ratios {
		ratios[i] = float64(max(base[i], 1)) / float64(max(other[i], 1))
	}
	slices.Sort(ratios)
	n, skip := len(ratios), 0
	for tail := binomial(n, 0) + binomial(n, 1); tail <= 0.025; tail += binomial(n, skip+1) {
		skip++
	}
	return Gain{Median(ratios), ratios[skip], ratios[n-1-skip], n}
}

// binomial is the chance of k heads in n tosses.
func binomial(n, k int) float64 {
	logFactorial := func(i int) float64 { v, _ := math.Lgamma(float64(i + 1)); return v }
	return math.Exp(logFactorial(n) - logFactorial(k) - logFactorial(n-k) - float64(n)*math.Ln2)
}

// Differs reports whether the interval leaves out 1.
func (g Gain) Differs() bool { return g.Rounds >= SureRounds && (g.Low > 1 || g.High < 1) }

func (g Gain) String() string {
	if g.Rounds < SureRounds {
		return fmt.Sprintf("%.2f× (in only %d rounds)", g.Ratio, g.Rounds)
	}
	return fmt.Sprintf("%.2f× (%.2f to %.2f)", g.Ratio, g.Low, g.High)
}

// AB times side 0 and side 1 in turn, each going first in every second round, and returns the gain of side 1.
// It runs the least rounds whatever the budget, and then more, up to the most, while another fits.
func AB(ctx context.Context, least, most int, budget time.Duration, window Window) (Gain, error) {
	var times [2][]time.Duration
	for round, clock := 0, start(budget); round < max(least, 1) || round < most && clock.fitsAnother(); round++ {
		for _, side := range []int{round % 2, 1 - round%2} {
			t, err := window.time(ctx, side)
			if err != nil {
				return Gain{}, err
			}
			times[side] = append(times[side], t)
		}
		clock.lap()
	}
	return Compare(times[0], times[1]), nil
}

// Median returns the middle of some values.
func Median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
