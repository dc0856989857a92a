package tune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/tunefile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

const tiny = "random:tiny-llama:Q4_0"

func TestMain(m *testing.M) { testenv.OnCPU(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %q, want %q in it", fmt.Sprint(got), part)
		}
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "home", "crown.tune.json") }

func open(t *testing.T, o runtime.Options) *runtime.Model {
	t.Helper()
	m, err := runtime.Open(t.Context(), tiny, o)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// scripted is an executor on which each variant takes a set time.
type scripted struct {
	dispatch.Executor
	times map[string]time.Duration
	timed []string
}

func (s *scripted) Dispatches(*dispatch.Tunable) int { return 64 }
func (s *scripted) Repeat(c *dispatch.Tunable, _ int) (dispatch.Cost, error) {
	s.timed = append(s.timed, c.Selected.Name)
	return dispatch.Cost{Time: s.times[c.Selected.Name]}, nil
}

// plant makes a tunable among copies of a real variant. The one named "half" writes half of its output.
func plant(t *testing.T, times map[string]time.Duration, names ...string) (*tuner, *scripted, *dispatch.Tunable) {
	p := open(t, runtime.Options{TuneFile: newPath(t)}).Tuning()
	c, fake := major(p)[0], &scripted{times: times}
	sound := c.Default
	c.Candidates, c.Space = nil, nil
	for _, name := range names {
		v := *sound
		v.Name = name
		if name == "half" {
			v.Run = func(a *abi.Args) { a.Params[0] /= 2; sound.Run(a) }
		}
		c.Candidates = append(c.Candidates, &v)
	}
	c.Selected, c.Default, p.Executor = c.Candidates[0], c.Candidates[0], fake
	return &tuner{Tuning: p, session: newSession(Options{Log: new(bytes.Buffer)})}, fake, c
}

// decide searches for one tunable to the end.
func (t *tuner) decide(ctx context.Context, c *dispatch.Tunable) error {
	s, err := t.kernelSearch(context.WithoutCancel(ctx), c, time.Second)
	if err != nil {
		return err
	}
	return t.searchKernels(ctx, []*search{s}, time.Hour)
}

func TestAWrongVariantIsRefusedAndASlowOneLoses(t *testing.T) {
	times := map[string]time.Duration{"half": 1, "slow": 900, "usual": 500, "quick": 400}
	for _, names := range [][]string{{"usual", "half", "slow", "quick"}, {"half", "slow", "quick"}} {
		tuner, fake, c := plant(t, times, names...)
		must(t, tuner.decide(t.Context(), c))
		wantText(t, tuner.Log, "refused: variant half")
		f, err := sidecar.Read(tuner.TuneFile)
		must(t, err)
		crown := f.Of(tuner.Box).Crowns[c.String()]
		if refused := f.Of(tuner.Box).Refused; len(refused) != 1 || refused["half"] != c.Default.Hash {
			t.Errorf("%v: the sidecar has the refusals %v", names, refused)
		}
		if slices.Contains(fake.timed, "half") || c.Selected.Name != "quick" || crown.Variant != "quick" || crown.Timings["slow"] != 900 {
			t.Errorf("%v: %s holds the tunable and the sidecar has %+v, after timing %v", names, c.Selected.Name, crown, slices.Compact(fake.timed))
		}
	}
	tuner, _, c := plant(t, times, "half")
	wantText(t, tuner.decide(t.Context(), c), "no variant gives the right result")
}

func TestTheSelectedVariantIsTheIncumbent(t *testing.T) {
	tuner, _, c := plant(t, map[string]time.Duration{"first": 999, "incumbent": 1000}, "first", "incumbent")
	c.Selected = c.Candidates[1]
	must(t, tuner.decide(t.Context(), c))
	wantText(t, tuner.Log, "incumbent stays")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := tuner.decide(ctx, c); !errors.Is(err, context.Canceled) || c.Selected.Name != "incumbent" {
		t.Errorf("a cancelled race gave %v and left the tunable to %s", err, c.Selected.Name)
	}
}

func TestATuneCrownsAllThatIsRequired(t *testing.T) {
	for _, o := range []runtime.Options{{}, {MicroBatch: 1}, {MicroBatch: abi.MaxFew}, {Context: abi.MaxFew + 1, Sequences: 2}} {
		o.TuneFile, o.Tune = newPath(t), "require"
		_, err := runtime.Open(t.Context(), tiny, o)
		wantText(t, err, "has 0 of the", "run `crown tune`")

		o.Tune = "use"
		tuned := open(t, o)
		must(t, Model(t.Context(), tuned, Options{}))
		o.Tune = "require"
		again := open(t, o)
		if got, want := selections(again), selections(tuned); !slices.Equal(got, want) {
			t.Errorf("%+v: the selections are %v, and the tune left %v", o, got, want)
		}
		var log bytes.Buffer
		if err := Model(t.Context(), again, Options{OnlyMissing: true, Log: &log}); err != nil || log.Len() > 0 {
			t.Errorf("%+v: with no crown missing, got %v and %s", o, err, &log)
		}
	}
}

// major lists the tunables that a run requires, the matmul of one token first.
func major(p dispatch.Tuning) []*dispatch.Tunable {
	return slices.DeleteFunc(p.Tunables(), func(c *dispatch.Tunable) bool { return !c.Major() })
}

func selections(m *runtime.Model) (names []string) {
	for _, c := range major(m.Tuning()) {
		names = append(names, c.Selected.Name)
	}
	return names
}

// save adds a crown to a sidecar, as a tuner does.
func save(t *testing.T, path string, box sidecar.Box, tunable string, c sidecar.Crown) error {
	return tunefile.Update(t.Context(), path, t.Output(), func(f *sidecar.File) {
		f.Merge(sidecar.Results{Box: box, Crowns: map[string]sidecar.Crown{tunable: c}})
	})
}

// upset writes a sidecar that gives each major tunable to a neighbour of its default, or if it has none to the default.
func upset(t *testing.T, edit func(*sidecar.Box, *sidecar.Crown)) (path string, winners, defaults []string) {
	m := open(t, runtime.Options{Tune: "off", TuneFile: newPath(t)})
	p := m.Tuning()
	for _, c := range major(p) {
		v, box := c.Default, p.Box
		if c.Space != nil {
			var err error
			v, _, err = c.Variant(c.Space.Neighbours(v.Name)[0])
			must(t, err)
		}
		crown := sidecar.Crown{Variant: v.Name, ISA: v.ISA, Schedule: v.Schedule, Hash: v.Hash}
		edit(&box, &crown)
		must(t, save(t, p.TuneFile, box, c.String(), crown))
		winners = append(winners, v.Name)
	}
	return p.TuneFile, winners, selections(m)
}

func TestTheRuntimeDispatchesTheCrowns(t *testing.T) {
	path, winners, defaults := upset(t, func(*sidecar.Box, *sidecar.Crown) {})
	must(t, os.Remove(path+".lock")) // as when the sidecar was copied here
	var log bytes.Buffer
	for policy, want := range map[string][]string{"use": winners, "auto": winners, "require": winners, "off": defaults} {
		if got := selections(open(t, runtime.Options{Tune: policy, TuneFile: path, Log: &log})); !slices.Equal(got, want) || log.Len() > 0 {
			t.Errorf("%s: got %v and %q, want %v", policy, got, &log, want)
		}
	}
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("reading the sidecar left %v", files)
	}
}

// wantDefaults wants a sidecar to be passed over with the reason, unless crowns are required.
func wantDefaults(t *testing.T, path string, reason ...string) {
	t.Helper()
	var log bytes.Buffer
	m := open(t, runtime.Options{Tune: "use", TuneFile: path, Log: &log})
	wantText(t, &log, append(reason, path, "using defaults")...)
	for _, c := range m.Tuning().Tunables() {
		if c.Selected.Name != c.Default.Name {
			t.Errorf("%s holds %v", c.Selected.Name, c.Key)
		}
	}
	_, err := runtime.Open(t.Context(), tiny, runtime.Options{Tune: "require", TuneFile: path})
	wantText(t, err, reason...)
}

func TestStaleCrownsGiveWayToDefaults(t *testing.T) {
	for reason, edit := range map[string]func(*sidecar.Box, *sidecar.Crown){
		`raced on "cpu: Abacus\n`: func(b *sidecar.Box, _ *sidecar.Crown) { b.Model = "Abacus\n" },
		`raced on "vulkan`:        func(b *sidecar.Box, _ *sidecar.Crown) { b.Device = "vulkan" },
		"with beads":              func(b *sidecar.Box, _ *sidecar.Crown) { b.Features = []string{"beads"} },
		"has changed":             func(_ *sidecar.Box, c *sidecar.Crown) { c.Hash = "0" },
		"no variant matmul_beads": func(_ *sidecar.Box, c *sidecar.Crown) { c.Variant, c.Schedule = "matmul_beads", "" },
		"must be one of":          func(_ *sidecar.Box, c *sidecar.Crown) { c.Schedule = "row: tile(999999999); query: tile(999999999)" },
		"no role":                 func(_ *sidecar.Box, c *sidecar.Crown) { c.Schedule = "row: beads" },
		"the most is 1024":        func(_ *sidecar.Box, c *sidecar.Crown) { c.Schedule = strings.Repeat("staged;", 1e5) },
	} {
		path, _, _ := upset(t, edit)
		wantDefaults(t, path, "stale", reason)
	}
}

func oneTunable(path string) runtime.Options { return runtime.Options{TuneFile: path, MicroBatch: 1} }

func TestAHalfWrittenSidecarIsSetAside(t *testing.T) {
	const half = `{"version": 1, "results": [{"bo`
	path := filepath.Join(t.TempDir(), "crown.tune.json")
	must(t, os.WriteFile(path, []byte(half), 0o666))
	wantDefaults(t, path, "not a whole sidecar")

	var log bytes.Buffer
	must(t, Model(t.Context(), open(t, oneTunable(path)), Options{OnlyMissing: true, Log: &log}))
	_, after, _ := strings.Cut(log.String(), "it is now ")
	aside, _, _ := strings.Cut(after, "\n")
	if kept, err := os.ReadFile(aside); string(kept) != half {
		t.Errorf("the old text is now %q: %v", kept, err)
	}
	_, err := sidecar.Read(path)
	must(t, err)
}

func TestALaterSidecarIsLeftAlone(t *testing.T) {
	const later = `{"version": 99}`
	path := filepath.Join(t.TempDir(), "crown.tune.json")
	must(t, os.WriteFile(path, []byte(later), 0o666))
	wantDefaults(t, path, "version 99")
	err := Model(t.Context(), open(t, oneTunable(path)), Options{OnlyMissing: true})
	if kept, _ := os.ReadFile(path); !errors.Is(err, ErrNotSaved) || string(kept) != later {
		t.Errorf("got %v, and the file has %q", err, kept)
	}
}

func TestAnUnwritableHomeStillGetsItsCrowns(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o666))
	must(t, os.Mkdir(filepath.Join(dir, "read-only"), 0o555))
	homes := []string{"file"}
	if os.Geteuid() > 0 { // permissions do not stop root, and Windows has none on folders
		homes = append(homes, "read-only")
	}
	for _, home := range homes {
		m := open(t, oneTunable(filepath.Join(dir, home, "crown.tune.json")))
		err := Model(t.Context(), m, Options{OnlyMissing: true})
		if p := m.Tuning(); !errors.Is(err, ErrNotSaved) || p.Crowned() != len(major(p)) {
			t.Errorf("%s: got %v with %v crowned", home, err, p.Crowned())
		}
	}
}

func TestTunersAtOnceKeepEachOthersResults(t *testing.T) {
	const tuners, tunables = 4, 5
	path := newPath(t)
	box := func(i int) sidecar.Box { return sidecar.Box{Model: fmt.Sprint(i % 2)} }
	var all sync.WaitGroup
	for i := range tuners {
		all.Go(func() {
			for tunable := range tunables {
				if err := save(t, path, box(i), fmt.Sprint(i, tunable), sidecar.Crown{}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	f, err := sidecar.Read(path)
	must(t, err)
	if n := len(f.Of(box(0)).Crowns) + len(f.Of(box(1)).Crowns); n != tuners*tunables {
		t.Errorf("%d crowns are left of %d", n, tuners*tunables)
	}
}

func TestModelNeedsAnOpenModelWithASequenceFree(t *testing.T) {
	m := open(t, oneTunable(newPath(t)))
	_, err := m.NewSequence()
	must(t, err)
	wantText(t, Model(t.Context(), m, Options{}), "in use")
	must(t, m.Close())
	wantText(t, Model(t.Context(), m, Options{}), "closed")
}
