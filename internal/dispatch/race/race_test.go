package race

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// A script is each candidate's windows in microseconds, which repeat.
type script [][]time.Duration

// run races on a fake clock, and also returns the order of the windows.
func (s script) run(t *testing.T, budget time.Duration) (r Result, order []int) {
	synctest.Test(t, func(t *testing.T) {
		turns := make([]int, len(s))
		var err error
		r, err = Run(t.Context(), len(s), budget, func(i int) (time.Duration, error) {
			window := s[i][turns[i]%len(s[i])] * time.Microsecond
			turns[i]++
			order = append(order, i)
			time.Sleep(window)
			return window, nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
	return r, order
}

func TestWhoWins(t *testing.T) {
	for name, c := range map[string]struct {
		windows script
		winner  int
		noisy   bool
	}{
		"a lone incumbent":                 {script{{1000}}, 0, false},
		"a slow challenger":                {script{{1000}, {1100}}, 0, false},
		"a gain under the least":           {script{{1000}, {980}}, 0, false},
		"a gain over the least":            {script{{1000}, {960}}, 1, false},
		"the fastest of several":           {script{{1000}, {900}, {500}, {550}}, 2, false},
		"one lucky window":                 {script{{1000}, {850, 1050, 1050, 1050, 1050}}, 0, false},
		"one very lucky window":            {script{{1000}, {1000}, {1100, 500, 1100, 1100, 1100, 1100}}, 0, false},
		"one stall of the incumbent":       {script{{9000, 1000, 1000, 1000, 1000}, {1100}}, 0, false},
		"a gain within the noise":          {script{{900, 1000, 1100}, {1030, 830, 930}}, 0, true},
		"a gain that repeats beyond noise": {script{{900, 1000, 1100}, {550, 450, 500}}, 1, true},
		"a small gain through drift":       {script{{1000, 1500, 2000}, {950, 1425, 1900}}, 1, true},
		"a clock too coarse to see either": {script{{0}, {0}}, 0, false},
	} {
		if r, _ := c.windows.run(t, time.Hour); r.Winner != c.winner || r.Noisy() != c.noisy || !r.Decided {
			t.Errorf("%s: got %+v, want candidate %d to win", name, r, c.winner)
		}
	}
}

func TestTheOrderRotatesAndAClearLoserDropsOut(t *testing.T) {
	_, order := script{{1000}, {1000}, {5000}}.run(t, time.Hour)
	if len(order) != 2*SureRounds+trialRounds || slices.Contains(order[3*trialRounds:], 2) || order[0] == order[3] {
		t.Errorf("the order was %v", order)
	}
}

func TestTheBudgetEndsARace(t *testing.T) {
	if r, order := (script{{1000}, {100}}).run(t, 0); len(order) != 2 || r.Winner != 0 || r.Decided {
		t.Errorf("with no time for a win to repeat, candidate %d won after %v", r.Winner, order)
	}
	if r, order := (script{{1000}, {1000}}).run(t, 5*time.Millisecond); len(order) != 4 || r.Decided {
		t.Errorf("a budget of two and a half rounds gave %+v after %v", r, order)
	}
}

func TestAFailureEndsARace(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	broken := errors.New("broken")
	for want, given := range map[error]error{broken: broken, context.Canceled: nil} {
		windows := 0
		if _, err := Run(ctx, 3, time.Hour, func(int) (time.Duration, error) { windows++; return 1, given }); !errors.Is(err, want) || windows != 1 {
			t.Errorf("got %v after %d windows, want %v", err, windows, want)
		}
	}
}

// The interval is read from the sign test's table: of 6 ratios the extremes, of 9 the second, and of 20 the sixth.
func TestTheIntervalIsTheSignTests(t *testing.T) {
	for n, skip := range map[int]int{1: 0, 6: 0, 8: 0, 9: 1, 20: 5, 31: 9} {
		var base, other []time.Duration
		for i := range n {
			base, other = append(base, time.Duration(n-i)), append(other, 1)
		}
		if g := Compare(base, other); g.Low != float64(1+skip) || g.High != float64(n-skip) || g.Ratio != float64(n+1)/2 || g.Differs() != (skip > 0) {
			t.Errorf("%d rounds: got %+v", n, g)
		}
	}
}

func TestEqualCandidatesRarelyUnseatTheIncumbentUnderNoise(t *testing.T) {
	random, upsets, found := rand.New(rand.NewPCG(1, 1)), 0, 0
	for range 100 {
		for _, last := range []float64{1, 0.85} {
			r, _ := Run(t.Context(), 4, time.Hour, func(i int) (time.Duration, error) {
				return time.Duration(1e6 * []float64{1, 1, 1, last}[i] * (1 + 0.1*random.ExpFloat64())), nil
			})
			if last == 1 && r.Winner != 0 {
				upsets++
			} else if last < 1 && r.Winner == 3 {
				found++
			}
		}
	}
	if upsets > 12 || found < 97 {
		t.Errorf("of 100 races, %d among equals had an upset, and %d found a gain of 15%%", upsets, found)
	}
}

func TestAnABRunAlternatesAndKeepsToItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []int
		g, err := AB(t.Context(), 1, 99, 10*time.Second, func(side int) (time.Duration, error) {
			order = append(order, side)
			time.Sleep(time.Duration(2-side) * time.Second)
			return time.Duration(2 - side), nil
		})
		if err != nil || g.Ratio != 2 || !slices.Equal(order, []int{0, 1, 1, 0, 0, 1}) {
			t.Errorf("got %v and %v after %v", g, err, order)
		}
	})
}
