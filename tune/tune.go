// Package tune races a model's kernel variants and the runtime's knobs on this box, and writes the winners to the sidecar
// that the runtime dispatches from. A CPU's variants all give the same bits, so there tuning changes only speed.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/crown/crown/internal/dispatch/tunefile"
	"github.com/crown/crown/runtime"
)

// DefaultBudget is the budget if none is given.
const DefaultBudget = time.Minute

// ErrNotSaved is in the error of a tune whose winners the model has, but the sidecar does not.
var ErrNotSaved = tunefile.ErrNotSaved

// Options says how to tune.
type Options struct {
	// Budget bounds the time; 0 is [DefaultBudget]. It is shared out by where a forward pass's time goes, and what a race
	// does not need goes to the next. Once it is spent no race begins, other than the very first.
	Budget time.Duration
	// OnlyMissing races only the tunables that have no crown, and no knob.
	OnlyMissing bool
	// Log gets a line for each race; nil for none.
	Log io.Writer
}

// Model races what the model can use, at its own shapes and threads. It gives the model the winners and adds each to
// the model's sidecar as its race ends, so a cancelled run keeps what it has. Winners that together make a whole
// forward pass slower are taken back. A race that the budget cuts short is undecided: it changes and saves nothing.
//
// It needs one of the model's sequences, and nothing else may use the model meanwhile.
func Model(ctx context.Context, m *runtime.Model, o Options) error {
	s := newSession(o)
	return cmp.Or(s.tune(ctx, m, time.Until(s.deadline)), s.end())
}

// usualModels have the formats of most files between them, and need no download.
var usualModels = []struct {
	name  string
	share float64 // of the time that is left
}{{"random:llama-3.2-1b:Q4_K_M", 0.6}, {"random:llama-3.2-1b:Q4_0", 0.65}, {"random:smollm2-135m:Q8_0", 1}}

// Box is [Model] for the usual formats, on random weights in the shapes of common models. Loading those counts against
// the budget.
func Box(ctx context.Context, with runtime.Options, o Options) error {
	s := newSession(o)
	with.Tune, with.Context = "use", cmp.Or(with.Context, 1024)
	for _, usual := range usualModels {
		if s.spent() {
			fmt.Fprintf(s.Log, "no time is left for %s\n", usual.name)
			continue
		}
		m, err := runtime.Open(ctx, usual.name, with)
		if err != nil {
			return err
		}
		if err := errors.Join(s.tune(ctx, m, part(time.Until(s.deadline), usual.share)), m.Close()); err != nil {
			return err
		}
	}
	return s.end()
}

func part(d time.Duration, share float64) time.Duration { return time.Duration(float64(d) * share) }

// A session is one tune, of one model or several.
type session struct {
	Options
	start, deadline time.Time

	checked                map[string]error // by variant
	decided                map[string]bool  // by device and tunable or knob, for each that has been raced
	changed, noisy, missed int
	unsaved                error
}

func newSession(o Options) *session {
	s := &session{Options: o, start: time.Now(), checked: map[string]error{}, decided: map[string]bool{}}
	s.deadline = s.start.Add(cmp.Or(o.Budget, DefaultBudget))
	if s.Log == nil {
		s.Log = io.Discard
	}
	return s
}

func (s *session) spent() bool { return len(s.decided) > 0 && time.Now().After(s.deadline) }

func (s *session) end() error {
	if len(s.decided) > 0 {
		fmt.Fprintf(s.Log, "%d races in %.0f s changed %d choices\n", len(s.decided), time.Since(s.start).Seconds(), s.changed)
	}
	if s.noisy > 0 {
		fmt.Fprintf(s.Log, "the box was noisy in %d of them, which hides small gains\n", s.noisy)
	}
	undecided := 0
	for _, decided := range s.decided {
		if !decided {
			undecided++
		}
	}
	if undecided > 0 {
		fmt.Fprintf(s.Log, "the budget left %d undecided, with no crown; `crown tune` with a larger --budget decides more\n", undecided)
	}
	if s.missed > 0 {
		fmt.Fprintf(s.Log, "the budget ran out before %d more\n", s.missed)
	}
	return s.unsaved
}
