package tune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/tune/internal/bench"
	"github.com/crown/crown/tune/sidecar"
)

// A contest is a user's kernel and call as a [subject].
type contest struct {
	*session
	*bench.Bench
	key string

	set       string        // that candidates are compiled for
	space     compute.Space // nil if only the built-in variants can run
	schedules map[string]codegen.Schedule
	programs  map[string]*bench.Program
	taken     *bench.Program
}

func newContest(s *session, b *bench.Bench) *contest {
	c := &contest{session: s, Bench: b, schedules: map[string]codegen.Schedule{}, programs: map[string]*bench.Program{}}
	var sizes []string
	for _, p := range b.Description.Params {
		if n, ok := b.Sizes()[p.Name]; ok {
			sizes = append(sizes, fmt.Sprintf("%s=%d", p.Name, n))
		}
	}
	c.key = dispatch.UserKey(b.Description.Name, sizes)
	for _, p := range b.BuiltIn {
		c.programs[p.Name] = p
	}
	return c
}

// run installs an override, or else a crown, or else the winner of a search.
func (c *contest) run(ctx context.Context) (Result, error) {
	if len(c.BuiltIn) == 0 || !c.Suits(c.BuiltIn[0]) {
		return Result{}, fmt.Errorf("no variant can make this call with the instruction sets %v", c.Sets)
	}
	// A heat takes some 50 windows, so this leaves time for 20.
	most := min(max(c.deadline.Sub(c.start)/1000, time.Millisecond), 5*window)
	c.Span = min(most/2, window/2)
	if err := c.Calibrate(ctx, most); err != nil {
		return Result{}, err
	}
	if c.Override != "" {
		return c.override(ctx)
	}
	if p, gain := c.crowned(); p != nil {
		return c.install(ctx, p, Result{Gain: gain})
	}
	return c.search(ctx)
}

func (c *contest) install(ctx context.Context, p *bench.Program, r Result) (Result, error) {
	err := ctx.Err()
	if err == nil {
		err = c.Install(p)
	}
	if err != nil {
		return Result{}, err
	}
	r.Name, r.Schedule = p.Name, p.Schedule
	return r, nil
}

func (c *contest) search(ctx context.Context) (Result, error) {
	standard := c.BuiltIn[0]
	s := newSearch(search{
		subject: c, name: c.key, standard: standard.Name, start: standard.Name, origin: standard.Name, best: standard.Name,
		share: 0.5, inPass: time.Hour, // nothing says how often the call is made
	}, c.starts())

	// The end takes a check and some rounds on the whole call, of the winner and the default.
	ending := max(2*(1+confirmRounds)*c.Whole*5/4, c.deadline.Sub(c.start)/20)
	if err := c.heats(ctx, s, time.Until(c.deadline)-ending); err != nil {
		return Result{}, err
	}
	if !s.decided {
		c.logf("%s: a call takes %v, and the budget left the race undecided; nothing is changed or saved", c.key, c.Whole)
		return Result{Name: standard.Name, Schedule: standard.Schedule, Gain: 1, Undecided: true}, nil
	}
	gain, err := c.confirm(ctx, s)
	if err != nil {
		return Result{}, err
	}
	c.taken = c.programs[s.best]
	r, err := c.install(ctx, c.taken, Result{Gain: gain, Tried: len(s.times)})
	if err == nil && c.Sidecar != "" {
		c.save(ctx, c.Sidecar, s.crown(s.evidence("", gain)))
		err = c.unsaved
	}
	return r, err
}

// starts opens the space of the best instruction set, and returns its first candidates after the built-in ones. Portable Go
// races only where there is nothing else, since it would use up the time.
func (c *contest) starts() (names []string) {
	for _, p := range c.BuiltIn {
		if p.ISA != emit.Portable || c.BuiltIn[0].ISA == emit.Portable {
			names = append(names, p.Name)
		}
	}
	for _, set := range slices.Backward(c.Sets) {
		if c.Serves(set) {
			c.set = set
			break
		}
	}
	space, err := c.Space(c.set)
	if err != nil {
		fmt.Fprintf(c.Log, "only the variants in the binary race: %v\n", err)
		return names
	}
	c.space = space
	return append(names, c.names(space.Starts())...)
}

func (c *contest) names(schedules []codegen.Schedule) (names []string) {
	for _, s := range schedules {
		name := emit.VariantName(c.Description.Name, c.set, s)
		c.schedules[name], names = s, append(names, name)
	}
	return names
}

// heats runs the search until it ends, or else stops it between two windows.
func (c *contest) heats(ctx context.Context, s *search, budget time.Duration) error {
	deadline := time.Now().Add(budget)
	timed, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for timed.Err() == nil {
		closing := time.Until(deadline) < part(budget, finals)
		if !s.open(closing) {
			break
		}
		_, err := c.advance(timed, s, time.Until(deadline), closing)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return ctx.Err()
}

// confirm checks the best on the whole call, and takes it back unless it beats the default there. It returns the gain.
func (c *contest) confirm(ctx context.Context, s *search) (float64, error) {
	c.logStay(s)
	if s.best == s.standard {
		return 1, nil
	}
	c.Widen()
	best := c.programs[s.best]
	if err := c.Check(best); err != nil {
		fmt.Fprintf(c.Log, "refused: %s: %v\n", best.Name, err)
		s.lead(s.standard)
		return 1, nil
	}
	gain, err := c.ab(ctx, c.BuiltIn[0], best, mostConfirmRounds)
	if err != nil {
		return 0, err
	}
	verdict := "kept"
	if gain.Ratio < 1 {
		verdict = "taken back"
		s.lead(s.standard)
	}
	c.logf("%s: on the whole call %s is %v the default, and is %s", c.key, best.Name, gain, verdict)
	return max(gain.Ratio, 1), nil
}

func (c *contest) ab(ctx context.Context, base, other *bench.Program, mostRounds int) (race.Gain, error) {
	sides := []*bench.Program{base, other}
	return race.AB(ctx, confirmRounds, mostRounds, time.Until(c.deadline), func(side int) (time.Duration, error) { return c.Window(sides[side]) })
}

// admit passes over a schedule that does not compile without a word, as most are past a limit of the target.
func (c *contest) admit(ctx context.Context, names []string) (sound []string) {
	for _, name := range names {
		if ctx.Err() != nil {
			break
		}
		p, err := c.programs[name], error(nil)
		if p == nil {
			p, err = c.Compile(c.set, c.schedules[name])
		}
		if err != nil || !c.Suits(p) {
			continue
		}
		if err := c.Check(p); err != nil {
			fmt.Fprintf(c.Log, "refused: %s: %v\n", name, err)
			continue
		}
		c.programs[name], sound = p, append(sound, name)
	}
	return sound
}

func (c *contest) neighbours(name string) []string {
	s, err := codegen.ParseSchedule(c.programs[name].Schedule)
	if err != nil || c.space == nil {
		return nil
	}
	return c.names(c.space.Neighbours(s))
}

func (c *contest) take(name string) error {
	c.taken = c.programs[name]
	return nil
}

func (c *contest) window(context.Context) (dispatch.Cost, error) {
	took, err := c.Window(c.taken)
	return dispatch.Cost{Time: took}, err
}

func (c *contest) doubts(string, string) bool { return false }

func (c *contest) crown(evidence sidecar.Race) sidecar.Results {
	p := c.taken
	crown := sidecar.Crown{Variant: p.Name, ISA: p.ISA, Schedule: p.Schedule, Hash: hashOf(p), Race: evidence}
	return sidecar.Results{Box: c.Box, Crowns: map[string]sidecar.Crown{c.key: crown}}
}
