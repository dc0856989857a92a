package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/dispatch/tunefile"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

// A tuner is a session at one model.
type tuner struct {
	*session
	dispatch.Tuning
	pass func(ctx context.Context, tokens int) (time.Duration, error)
}

// A phase is a class of passes. Decode and prefill are where users wait, so they come first and get the most.
type phase struct {
	class  abi.Classes
	name   string
	tokens int
	share  float64 // of the budget
}

var phases = []phase{{abi.One, "decode", 1, 0.35}, {abi.Many, "prefill", 120, 0.5}, {abi.Few, "a few tokens", 8, 0.15}}

func (s *session) tune(ctx context.Context, m *runtime.Model, budget time.Duration) error {
	t := tuner{session: s, Tuning: m.Tuning()}
	if t.Executor == nil {
		return errors.New("the model is closed")
	}
	if t.Edited {
		s.unsaved = fmt.Errorf("%w: they were raced with overrides, and a sidecar holds only the binary's own variants", ErrNotSaved)
	}
	sequence, err := m.NewSequence()
	if err != nil {
		return err
	}
	defer sequence.Close()
	t.pass = func(ctx context.Context, n int) (time.Duration, error) {
		return timePass(ctx, m, sequence, t.Tokens(n))
	}
	deadline, left := time.Now().Add(budget), 1.0
	for _, p := range phases {
		p.tokens = min(p.tokens, t.MicroBatch, m.Context())
		if err := t.run(ctx, p, part(time.Until(deadline), min(p.share/left, 1))); err != nil {
			return err
		}
		left -= p.share
	}
	return nil
}

// run holds a phase's races, then confirms them.
func (t *tuner) run(ctx context.Context, p phase, budget time.Duration) error {
	deadline, events := time.Now().Add(budget), t.events(ctx, p)
	if len(events) == 0 || t.spent() {
		t.missed += len(events)
		return nil
	}
	t.Profile(true)
	whole, err := t.pass(ctx, p.tokens)
	costs := t.Profile(false)
	if err != nil {
		return err
	}
	for _, e := range events {
		e.weight = e.weigh(costs)
	}
	slices.SortStableFunc(events, func(a, b *event) int { return cmp.Or(a.rank-b.rank, cmp.Compare(b.weight, a.weight)) })
	end := deadline.Add(-min(2*confirmRounds*max(whole, window), budget/4)) // the rest is for confirming

	// Each race has a first heat. Those that it leaves open share what the others did not need.
	for _, share := range []float64{0.6, 1} {
		open := slices.DeleteFunc(slices.Clone(events), func(e *event) bool { return e.race != nil && !e.race.Open() })
		total := 0.0
		for _, e := range open {
			total += e.weight
		}
		for _, e := range open {
			own := part(time.Until(end), share*e.weight/total)
			total -= e.weight
			if t.spent() || e.race != nil && own <= 0 {
				continue
			}
			if err := t.decide(ctx, e, own); err != nil {
				return err
			}
		}
	}
	for _, e := range events {
		if e.race == nil {
			t.missed++
		} else if len(e.candidates) > 0 && !e.result.Decided {
			t.logf(e, "undecided after %d rounds, so %s stays and is not saved", e.result.Rounds, e.candidates[0])
		}
		if e.result.Noisy() {
			t.noisy++
		}
	}
	changes := slices.DeleteFunc(events, func(e *event) bool { return e.result.Winner == 0 })
	return t.confirm(ctx, p, changes, whole, time.Until(deadline))
}

// timePass times a forward pass. Only a prompt goes without logits for each of its tokens.
func timePass(ctx context.Context, m *runtime.Model, s *runtime.Sequence, tokens []int32) (time.Duration, error) {
	s.Truncate(0)
	start := time.Now()
	err := m.Feed(ctx, []runtime.Input{{Sequence: s, Tokens: tokens, AllLogits: len(tokens) <= abi.MaxFew}}, func(int, int, []float32) {})
	return time.Since(start), err
}

// passes times as many as fill a window. On a GPU one more comes first, since a change has it record them afresh.
func (t *tuner) passes(ctx context.Context, tokens int) (each time.Duration, err error) {
	if t.Box.Device != "cpu" {
		_, err = t.pass(ctx, tokens)
	}
	n, total := 0, time.Duration(0)
	for ; err == nil && total < window && n < 64; n++ {
		each, err = t.pass(ctx, tokens)
		total += each
	}
	return total / time.Duration(max(n, 1)), err
}

// decide runs a heat of a race, and gives the model its winner so far.
func (t *tuner) decide(ctx context.Context, e *event, budget time.Duration) error {
	start := time.Now()
	if e.race == nil {
		err := e.prepare()
		e.race = race.New(len(e.candidates))
		if err != nil || len(e.candidates) == 0 {
			return err
		}
	}
	r, err := e.race.Run(ctx, budget-time.Since(start), func(i int) (time.Duration, error) {
		if err := e.take(i); err != nil {
			return 0, err
		}
		return e.window()
	})
	if err != nil {
		return errors.Join(err, e.take(e.result.Winner))
	}
	if r.Noisy() && e.suspect != nil && e.suspect(r.Winner) {
		r.Winner = 0
	}
	verdict := "stays"
	if r.Winner != 0 {
		verdict = fmt.Sprintf("is %v %s", r.Gain, e.candidates[0])
	}
	if r.Decided && (!e.result.Decided || r.Winner != e.result.Winner) {
		t.logf(e, "%s %s; %d raced, noise %.1f%%", e.candidates[r.Winner], verdict, len(e.candidates), 100*r.Noise)
	}
	e.result, t.decided[e.key] = r, r.Decided
	if r.Decided {
		t.record(ctx, e, 0)
	}
	return e.take(r.Winner)
}

// logf writes a line about a race.
func (t *tuner) logf(e *event, format string, args ...any) {
	fmt.Fprintf(t.Log, "[%3.0f s] %-18s %s\n", time.Since(t.start).Seconds(), e.name, fmt.Sprintf(format, args...))
}

// confirmRounds is the fewest for which a loss takes changes back.
const confirmRounds = 3

// confirm races a phase's changes together against what they replaced, on whole passes.
func (t *tuner) confirm(ctx context.Context, p phase, changes []*event, whole, budget time.Duration) error {
	if len(changes) == 0 {
		return nil
	}
	tokens := p.tokens
	for _, e := range changes {
		tokens = max(tokens, e.tokens)
	}
	// A long prompt on a slow box is cut to some of its layers, sooner than leave its crowns unconfirmed.
	what := "a whole pass"
	if need := 2 * confirmRounds * whole * time.Duration(tokens/p.tokens); need > max(budget*3/2, time.Second) && t.Box.Device == "cpu" {
		what = "a pass's first layers"
		t.Shorten(2 * shortLayers)
		defer t.Shorten(0)
	}
	side := func(changed int) (err error) { // 0 gives each race to its incumbent, and 1 to its winner
		for _, e := range changes {
			err = cmp.Or(err, e.take(changed*e.result.Winner))
		}
		return err
	}
	gain, err := race.AB(ctx, confirmRounds, 3*confirmRounds, budget, func(changed int) (time.Duration, error) {
		if err := side(changed); err != nil {
			return 0, err
		}
		return t.passes(ctx, tokens)
	})
	if err != nil {
		return errors.Join(err, side(1))
	}
	verdict := "taken back"
	if gain.Ratio >= 1 {
		verdict, t.changed = "kept", t.changed+len(changes)
	}
	for _, e := range changes {
		if gain.Ratio < 1 {
			e.result.Winner = 0
		}
		t.record(ctx, e, gain.Ratio)
	}
	fmt.Fprintf(t.Log, "[%3.0f s] %s: %s is %v with %d changes, which are %s\n",
		time.Since(t.start).Seconds(), p.name, what, gain, len(changes), verdict)
	return side(1)
}

// record saves the result of a race that is decided.
func (t *tuner) record(ctx context.Context, e *event, passGain float64) {
	round := func(x float64) float64 { return math.Round(x*1e4) / 1e4 }
	evidence := sidecar.Race{
		Noise: round(e.result.Noise), Noisy: e.result.Noisy(), Timings: map[string]int64{}, Default: e.standard,
		Model: filepath.Base(t.Name), Bytes: e.work.Bytes, MACs: e.work.MACs,
	}
	if e.result.Winner != 0 {
		evidence.PassGain = round(passGain)
	}
	for i, name := range e.candidates {
		evidence.Timings[name] = e.result.Medians[i].Nanoseconds()
	}
	t.save(ctx, e.settle(evidence))
}

// save adds to the sidecar even if the context has ended, as the race has.
func (t *tuner) save(ctx context.Context, results sidecar.Results) {
	if t.unsaved == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		t.unsaved = tunefile.Update(ctx, t.TuneFile, t.Log, func(f *sidecar.File) { f.Merge(results) })
	}
}
