// Package race decides which of several ways to do the same work is the fastest, on a box that is not quiet.
package race

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

const (
	// LeastGain is what a challenger must usually show, however quiet the box.
	LeastGain = 0.03

	clearLoss   = 1.25 // a candidate that is this far behind the leader in every round drops out,
	trialRounds = 2    // once there have been this many
	leastRounds = 3    // for a win to count as repeated
)

// Rules say how hard a race looks.
type Rules struct {
	LeastGain float64 // that a challenger must show, as a fraction
	Rounds    int     // after which the race is decided in any case
}

// Usual are the rules for a race that nothing follows.
var Usual = Rules{LeastGain: LeastGain, Rounds: 31}

// Window does a candidate's work once, and returns how long that took.
type Window func(candidate int) (time.Duration, error)

func (w Window) time(ctx context.Context, candidate int) (time.Duration, error) {
	t, err := w(candidate)
	return max(t, 1), cmp.Or(err, ctx.Err())
}

// A clock keeps rounds within a budget.
type clock struct {
	deadline, last time.Time
	round          time.Duration
}

func start(budget time.Duration) *clock {
	return &clock{deadline: time.Now().Add(budget), last: time.Now()}
}

func (c *clock) lap()              { c.round, c.last = time.Since(c.last), time.Now() }
func (c *clock) fitsAnother() bool { return time.Until(c.deadline) >= c.round }

// Result is how a race ended.
type Result struct {
	Decided bool // if not, the budget cut the race short, and the incumbent stays
	Rounds  int
	Winner  int
	Gain    Gain            // of the winner over the incumbent
	Medians []time.Duration // of each candidate
	Ratios  []float64       // each candidate's gain over the incumbent
	Noise   float64         // how far the best challenger's gain may be off, as a fraction
	Scatter float64         // how far a window typically is from its candidate's median, likewise
}

// Noisy reports whether something else seems to have been running.
func (r Result) Noisy() bool { return r.Scatter > 2*LeastGain }

// Race is candidates' times so far. Candidate 0 is the incumbent.
type Race struct {
	rules   Rules
	times   [][]time.Duration
	running []int
}

// New returns a race of n candidates.
func New(n int, rules Rules) *Race {
	r := &Race{rules: rules, times: make([][]time.Duration, n)}
	for i := range n {
		r.running = append(r.running, i)
	}
	return r
}

// Run is a whole race at once.
func Run(ctx context.Context, n int, budget time.Duration, window Window) (Result, error) {
	return New(n, Usual).Run(ctx, budget, window)
}

func (r *Race) rounds() int { return len(r.times[r.running[0]]) }

// Open reports whether more rounds could change the result.
func (r *Race) Open() bool { return len(r.running) > 1 && r.rounds() < r.rules.Rounds }

// Run times the candidates in turn, round after round, starting each round with another. There is one round whatever the
// budget. It may be called again while the race is open.
func (r *Race) Run(ctx context.Context, budget time.Duration, window Window) (Result, error) {
	for first, clock := true, start(budget); first || r.Open() && clock.fitsAnother(); first = false {
		round := r.rounds() + 1
		for turn := range r.running {
			i := r.running[(turn+round)%len(r.running)]
			t, err := window.time(ctx, i)
			if err != nil {
				return Result{}, err
			}
			r.times[i] = append(r.times[i], t)
		}
		clock.lap()
		best := leader(r.times, r.running)
		r.running = slices.DeleteFunc(r.running, func(i int) bool { return i != best && r.rules.beaten(r.times, i, best) })
	}
	result := r.rules.judge(r.times, r.running)
	// Once the incumbent is out, the challengers that are left are too close for the choice among them to matter much.
	result.Decided, result.Rounds = !r.Open() || r.running[0] != 0, r.rounds()
	if !result.Decided {
		result.Winner, result.Gain = 0, Compare(r.times[0], r.times[0])
	}
	return result, nil
}

// leader is the candidate whose times are, at the median, the least share of their rounds'.
func leader(times [][]time.Duration, running []int) int {
	totals := make([]time.Duration, len(times[running[0]]))
	for _, i := range running {
		for round, t := range times[i] {
			totals[round] += t
		}
	}
	return slices.MaxFunc(running, func(a, b int) int {
		return cmp.Compare(Compare(totals, times[a]).Ratio, Compare(totals, times[b]).Ratio)
	})
}

// beaten reports whether more rounds would be wasted on a candidate: it is behind the leader, or cannot take the
// incumbent's place.
func (rules Rules) beaten(times [][]time.Duration, candidate, leader int) bool {
	lead := Compare(times[candidate], times[leader])
	switch {
	case candidate == 0: // this is asked after every round, so it takes more than a win
		return rules.wins(lead) && (lead.Differs() && lead.Low > 1+rules.LeastGain || lead.Low > clearLoss)
	case lead.Rounds < SureRounds:
		return lead.Rounds >= trialRounds && lead.Low > clearLoss || lead.Rounds >= leastRounds && lead.Low > 1+2*rules.LeastGain
	}
	return lead.Low > 1 || Compare(times[0], times[candidate]).High < 1+rules.LeastGain
}

// wins holds a challenger to the least gain, and to more than the noise.
func (rules Rules) wins(g Gain) bool {
	return g.Rounds >= leastRounds && g.Ratio >= 1+rules.LeastGain && g.Low > 1
}

func (rules Rules) judge(times [][]time.Duration, finalists []int) (r Result) {
	var deviations []float64
	for _, own := range times {
		middle := Median(own)
		r.Medians, r.Ratios = append(r.Medians, middle), append(r.Ratios, Compare(times[0], own).Ratio)
		for i, t := range slices.Sorted(slices.Values(own)) {
			if 2*i+1 != len(own) || len(own) == 1 { // the median's own would flatter a short race
				deviations = append(deviations, math.Abs(float64(t)/float64(middle)-1))
			}
		}
	}
	r.Scatter, r.Gain = Median(deviations), Compare(times[0], times[0])
	if len(times) == 1 {
		return r
	}
	challengers := slices.DeleteFunc(slices.Clone(finalists), func(i int) bool { return i == 0 })
	best := 1 + slices.Index(r.Medians[1:], slices.Min(r.Medians[1:]))
	if len(challengers) > 0 {
		best = leader(times, challengers)
	}
	gain := Compare(times[0], times[best])
	if r.Noise = gain.Ratio/gain.Low - 1; rules.wins(gain) || !slices.Contains(finalists, 0) {
		r.Winner, r.Gain = best, gain
	}
	return r
}
