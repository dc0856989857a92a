package tune

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/dispatch"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

// A landscape is a space of points on a grid, and a box on a fake clock on which each point has its time.
type landscape struct {
	dispatch.Executor
	dispatch.Space
	table  *dispatch.Table
	height func(x, y int) float64 // milliseconds, or a NaN for a wrong variant
	jitter func() float64
	timed  map[string]bool
}

const side = 12

func point(x, y int) string { return fmt.Sprint(x, y) }

func place(name string) (x, y int) {
	_, _ = fmt.Sscan(name, &x, &y)
	return x, y
}

func (*landscape) Plain() string    { return point(0, 0) }
func (*landscape) Starts() []string { return []string{point(1, 1)} }

func (*landscape) Neighbours(name string) (all []string) {
	x, y := place(name)
	for _, p := range [][2]int{{x + 1, y}, {x, y + 1}, {x - 1, y}, {x, y - 1}} {
		if min(p[0], p[1]) >= 0 && max(p[0], p[1]) < side {
			all = append(all, point(p[0], p[1]))
		}
	}
	return all
}

func (*landscape) Build(name string) (*abi.Variant, bool, error) {
	return &abi.Variant{Name: name, Schedule: "at " + name}, false, nil
}

func (l *landscape) Tables() []*dispatch.Table      { return []*dispatch.Table{l.table} }
func (*landscape) Dispatches(*dispatch.Tunable) int { return 1 }

func (l *landscape) Repeat(c *dispatch.Tunable, _ int) (dispatch.Cost, error) {
	l.timed[c.Selected.Name] = true
	took := time.Duration(l.height(place(c.Selected.Name)) * l.jitter() * float64(time.Millisecond))
	time.Sleep(took)
	return dispatch.Cost{Time: took}, nil
}

// search starts from the default, which is the far corner, or from scratch.
func (l *landscape) search(t *testing.T, o Options) (crown sidecar.Crown, took time.Duration) {
	path, usual := newPath(t), &abi.Variant{Name: point(side-1, side-1)}
	l.timed, l.table = map[string]bool{}, &dispatch.Table{Needs: func(dispatch.Key) bool { return true }, Verify: func(v *abi.Variant) error {
		if math.IsNaN(l.height(place(v.Name))) {
			return fmt.Errorf("variant %s is wrong", v.Name)
		}
		return nil
	}}
	c := &dispatch.Tunable{Key: dispatch.Key{Kernel: "K", Class: abi.One}, Table: l.table, Space: l, Candidates: []*abi.Variant{usual}, Default: usual, Selected: usual}
	l.table.Tunables = []*dispatch.Tunable{c}
	synctest.Test(t, func(t *testing.T) {
		tuner := tuner{session: newSession(o), Tuning: dispatch.Tuning{Executor: l, TuneFile: path}}
		tuner.pass = func(context.Context, int) (time.Duration, error) {
			cost, err := l.Repeat(c, 1)
			return cost.Time, err
		}
		must(t, tuner.runAll(t.Context(), slices.Clone(phases[:1]), o.Budget))
		took = time.Since(tuner.start)
	})
	f, err := sidecar.Read(path)
	must(t, err)
	crown = f.Results[0].Crowns["K/one"]
	if crown.Variant != c.Selected.Name {
		t.Errorf("%s is crowned, and %s is selected", crown.Variant, c.Selected.Name)
	}
	return crown, took
}

// bowl is lowest at 7, 4.
func bowl(x, y int) float64 { return 20 + math.Abs(float64(x-7)) + math.Abs(float64(y-4)) }

func TestASearchFindsWhatNobodyListedAndThenStops(t *testing.T) {
	l := &landscape{height: bowl, jitter: steady}
	crown, took := l.search(t, Options{Budget: time.Hour, FromScratch: true})
	if crown.Variant != point(7, 4) || crown.Schedule != "at 7 4" || took > time.Minute || len(l.timed) > side*side/2 {
		t.Errorf("after %v and %d candidates the crown is %+v", took, len(l.timed), crown)
	}
	if _, raced := crown.Timings[point(side-1, side-1)]; raced {
		t.Error("the default raced in a search from scratch")
	}
	first, last := crown.Trace[0], crown.Trace[len(crown.Trace)-1]
	if first != (sidecar.Step{Tried: 1, Best: 31e6}) || last.Best != 20e6 || last.Tried > crown.Tried {
		t.Errorf("the trace of %d candidates is %v", crown.Tried, crown.Trace)
	}
}

func TestASearchCrossesLevelGround(t *testing.T) {
	l := &landscape{jitter: steady, height: func(x, y int) float64 { return map[bool]float64{false: 20, true: 15}[x == 4 && y == 2] }}
	if crown, _ := l.search(t, Options{Budget: time.Hour, FromScratch: true}); crown.Variant != point(4, 2) {
		t.Errorf("the crown is %+v", crown)
	}
}

func TestAWrongCandidateIsNeverTimedAndLosesNothing(t *testing.T) {
	var log bytes.Buffer
	l := &landscape{jitter: steady, height: func(x, y int) float64 { return map[bool]float64{false: bowl(x, y), true: math.NaN()}[x == 7 && y == 4] }}
	crown, _ := l.search(t, Options{Budget: time.Hour, Log: &log})
	wantText(t, &log, "refused: variant 7 4 is wrong")
	if l.timed[point(7, 4)] || bowl(place(crown.Variant)) != 21 {
		t.Errorf("the crown is %+v", crown)
	}
}

func TestNoisySearchesEndNearEachOtherWithinTheBudget(t *testing.T) {
	const budget = 30 * time.Second
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 1))
		l := &landscape{height: bowl, jitter: func() float64 { return 1 + 0.03*random.ExpFloat64() }}
		if crown, took := l.search(t, Options{Budget: budget, FromScratch: true}); crown.Variant != point(7, 4) || took > budget {
			t.Errorf("seed %d: after %v the crown is %+v", seed, took, crown)
		}
	}
}

func inBinary(name string) bool {
	return slices.ContainsFunc(kernelsgen.Variants(), func(v abi.Variant) bool { return v.Name == name })
}

func TestWithNoExecutableMemoryTheBinarysVariantsRace(t *testing.T) {
	path, winners, _ := upset(t, func(*sidecar.Box, *sidecar.Crown) {})
	if !slices.ContainsFunc(winners, func(name string) bool { return !inBinary(name) }) {
		t.Skip("this CPU has no assembly kernels")
	}
	defer native.Refuse()()
	var log bytes.Buffer
	m := open(t, runtime.Options{TuneFile: path, Log: &log})
	wantText(t, &log, "stale", "does not allow executable memory")
	log.Reset()
	must(t, Model(t.Context(), m, Options{FromScratch: true, Log: &log}))
	if strings.Count(log.String(), "only the variants in the binary race") != 1 {
		t.Errorf("the log is %s", &log)
	}
	for _, name := range selections(open(t, runtime.Options{TuneFile: path, Tune: "require"})) {
		if !inBinary(name) {
			t.Errorf("%s is crowned", name)
		}
	}
}
