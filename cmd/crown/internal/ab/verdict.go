package ab

import (
	"context"
	"fmt"
	"time"

	"github.com/crown/crown/internal/dispatch/race"
)

// The sides of a race.
const (
	original = iota
	edited
)

const (
	window     = 20 * time.Millisecond
	mostRounds = 200 // after which the interval is far narrower than the least effect
)

// A lap does some work, which is always as much, on one side. It returns the time that counts.
type lap func(side int) (time.Duration, error)

// runAB races the two sides for a share of the time that is left, and returns the outcome in words.
func (w *worker) runAB(ctx context.Context, what string, share float64, run lap) (string, error) {
	// A lap may be only some nanoseconds long, so the race is of the times of many.
	const laps = 1000
	var took [2]time.Duration // by the last window
	var times [2][]time.Duration
	timeWindow := func(side int) (time.Duration, error) {
		start, total, n := w.now(), time.Duration(0), time.Duration(0)
		fill := func() error {
			for n == 0 || w.now().Sub(start) < window {
				t, err := run(side)
				total, n = total+t, n+1
				if err != nil {
					return err
				}
			}
			return nil
		}
		var err error
		if side == edited {
			err = w.guard(what, took[original], fill)
		} else {
			err = fill()
		}
		took[side], times[side] = w.now().Sub(start), append(times[side], total*laps/n)
		return total * laps / n, err
	}
	for _, side := range []int{original, edited} { // to warm up
		if _, err := timeWindow(side); err != nil {
			return "", err
		}
	}
	times = [2][]time.Duration{}
	// Short rounds are run until they give a verdict, whatever the budget. Long ones must be paid for.
	least, short := 1, took[original]+took[edited] < 10*window
	if short {
		least = race.SureRounds
	}
	gain, err := race.AB(ctx, least, mostRounds, time.Duration(share*float64(w.deadline.Sub(w.now()))), timeWindow)
	if lacking := 2*race.SureRounds - gain.Rounds; err == nil && short && lacking > 0 && lean(gain) != "" {
		_, err = race.AB(ctx, lacking, lacking, 0, timeWindow)
	}
	if err != nil {
		return "", err
	}
	return verdict(times), nil
}

const (
	// leastEffect is what a difference must come to. Where equal code lies in memory can give it a small, steady edge,
	// which enough rounds would show.
	leastEffect = 0.02

	// grossEffect is more than a busy box makes of equal code in every round.
	grossEffect = 1.5
)

// lean says which way a gain points, if it is large enough to count.
func lean(g race.Gain) string {
	switch {
	case g.Ratio >= 1+leastEffect && g.Low > 1+leastEffect/2:
		return "faster"
	case 1/g.Ratio >= 1+leastEffect && 1/g.High > 1+leastEffect/2:
		return "slower"
	}
	return ""
}

// verdict wants a difference to show in each half of the rounds by itself, unless it is gross. On a noisy box, the
// 95% interval alone would call equal code different in one race of 20 or 30.
func verdict(times [2][]time.Duration) string {
	const undecided = "undecided for want of --budget"
	g := race.Compare(times[original], times[edited])
	word, half := lean(g), g.Rounds/2
	repeats := func(from, to int) bool {
		part := race.Compare(times[original][from:to], times[edited][from:to])
		return part.Differs() && part.Ratio > 1 == (g.Ratio > 1)
	}
	switch {
	case g.Rounds < race.SureRounds:
		word = undecided
	case word == "":
		word = "no difference"
	case g.Low > grossEffect || g.High < 1/grossEffect:
	case !repeats(0, half) || !repeats(half, g.Rounds):
		word = undecided
	}
	return fmt.Sprintf("%s, %v", word, g)
}
