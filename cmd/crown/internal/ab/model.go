package ab

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/runtime"
)

// A runner is a model on one side of a race.
type runner struct {
	*runtime.Model
	sequence *runtime.Sequence
	tokens   []int32
}

func (w *worker) open(ctx context.Context, o runtime.Options) (*runner, error) {
	longest := max(w.Prompt, w.Decode)
	if o.Context == 0 { // two whole caches might not fit a GPU
		o.Context = longest
	}
	m, err := runtime.Open(ctx, w.Model, o)
	if err != nil {
		return nil, err
	}
	r := &runner{Model: m, tokens: m.Tuning().Tokens(longest)}
	if r.sequence, err = m.NewSequence(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return r, nil
}

// A phase is a text of so many tokens, which go in so many at a time.
type phase struct {
	name         string
	length, step int
}

// pass feeds the text's next tokens, and starts again after its last. If logits is not nil it appends theirs.
func (r *runner) pass(ctx context.Context, p phase, logits *[]float32) error {
	if r.sequence.Len()+p.step > p.length {
		r.sequence.Truncate(0)
	}
	inputs := []runtime.Input{{Sequence: r.sequence, Tokens: r.tokens[r.sequence.Len():][:p.step]}}
	return r.Feed(ctx, inputs, func(_, _ int, row []float32) {
		if logits != nil {
			*logits = append(*logits, row...)
		}
	})
}

// logits returns those of the text's first few passes.
func (r *runner) logits(ctx context.Context, p phase) (all []float32, err error) {
	const passes = 4
	r.sequence.Truncate(0)
	for i := 0; i < min(passes, p.length/p.step) && err == nil; i++ {
		err = r.pass(ctx, p, &all)
	}
	return all, err
}

// model races whole passes without and with the edits, or the pins.
func (w *worker) model(ctx context.Context) error {
	w.doing("as the model was opened")
	w.Runtime.Log = w
	o := w.Runtime
	o.Override = ""
	if len(w.Edited) == 0 {
		o.Pin = ""
	}
	start := w.now()
	base, err := w.open(ctx, o)
	if err != nil {
		return err
	}
	defer func() { _ = base.Close() }() // the results are in
	usual := w.now().Sub(start)
	o = w.Runtime
	if o.Pin, err = w.pinEdits(base.Tuning()); err != nil {
		return err
	}
	var other *runner
	open := func() (err error) { other, err = w.open(ctx, o); return err }
	if err := w.guard("as the model was opened", usual+time.Second, open); err != nil {
		if !errors.Is(err, override.ErrUnused) {
			return err
		}
		w.report(neverRuns, strings.Join(w.Edited, " or "))
		return nil
	}
	defer func() { _ = other.Close() }()
	if a, b := base.Tuning().Where, other.Tuning().Where; a != b {
		return fmt.Errorf("one copy of the model is on %s and the other on %s: choose what fits twice with -ngl", a, b)
	}
	sides := [2]*runner{original: base, edited: other}

	phases := slices.DeleteFunc([]phase{
		{"a prompt of " + count(w.Prompt, "token"), w.Prompt, w.Prompt},
		{"decoding " + count(w.Decode, "token"), w.Decode, 1},
	}, func(p phase) bool { return p.length == 0 })
	distances, used := make([]string, len(phases)), map[*dispatch.Tunable]bool{}
	for i, p := range phases {
		if distances[i], err = w.compareLogits(ctx, sides, p); err != nil {
			return fmt.Errorf("in %s, %w", p.name, err)
		}
		for _, t := range other.Tuning().Tunables() {
			used[t] = used[t] || other.Tuning().Dispatches(t) > 0
		}
	}
	if !w.explain(base.Tuning(), other.Tuning(), used) {
		return nil
	}
	for i, p := range phases {
		base.sequence.Truncate(0)
		other.sequence.Truncate(0)
		outcome, err := w.runAB(ctx, "in the race of "+p.name, 1/float64(len(phases)-i), func(side int) (time.Duration, error) {
			start := w.now()
			err := sides[side].pass(ctx, p, nil)
			return w.now().Sub(start), err
		})
		if err != nil {
			return err
		}
		w.report("%s; end to end, %s, on %s; %s", outcome, p.name, base.Tuning().Where, distances[i])
	}
	return nil
}

func (w *worker) compareLogits(ctx context.Context, sides [2]*runner, p phase) (string, error) {
	w.doing("in " + p.name)
	start := w.now()
	want, err := sides[original].logits(ctx, p)
	if err != nil {
		return "", err
	}
	var got []float32
	if err := w.guard("in "+p.name, w.now().Sub(start), func() (err error) { got, err = sides[edited].logits(ctx, p); return err }); err != nil {
		return "", err
	}
	return distance(got, want, sides[original].Tuning().Box.Device == "cpu")
}

// distance says how far apart two sides' logits are. It is an error if they differ where they must be exact.
func distance(got, want []float32, exact bool) (string, error) {
	if slices.EqualFunc(got, want, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }) {
		return "the logits are the same bits", nil
	}
	var most, wrong, total float64
	for i, w := range want {
		d := float64(got[i]) - float64(w)
		most, wrong, total = max(most, math.Abs(d)), wrong+d*d, total+float64(w)*float64(w)
	}
	text := fmt.Sprintf("the logits differ by up to %.3g, with a normalized squared error of %.3g", most, wrong/total)
	switch {
	case math.IsNaN(most) || math.IsInf(most, 0):
		return "", errors.New("some logits are not finite")
	case exact:
		return "", fmt.Errorf("%s, and on a CPU they must be the same bits", text)
	}
	return text, nil
}
