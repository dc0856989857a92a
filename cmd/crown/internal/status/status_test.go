package status

import (
	"encoding/json"
	"maps"
	"math"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func isolate(t *testing.T) {
	for _, s := range settings.All() {
		t.Setenv(s.Describe().Env, "")
	}
	t.Setenv("CROWN_HOME", t.TempDir())
}

// wantAgreement compares a device's lists with those of a model on it.
func wantAgreement(t *testing.T, model string, o runtime.Options) {
	t.Helper()
	m, err := runtime.Open(t.Context(), model, o)
	must(t, err)
	defer func() { must(t, m.Close()) }()
	h, err := Look(o)
	must(t, err)
	p, d := m.Tuning(), h.device(o.Device)
	if !d.box.Equal(p.Box) || len(p.Tunables()) == 0 {
		t.Fatalf("the model has %d slots on %v, and the device is %v", len(p.Tunables()), p.Box, d.box)
	}
	for _, c := range p.Tunables() {
		var want []string
		for _, v := range c.Candidates {
			if want = append(want, v.Name); d.judgeCode(v.Name, v.Hash) != used {
				t.Errorf("%+v: the runtime has %s, of which the verdict is %v", o, v.Name, d.judgeCode(v.Name, v.Hash))
			}
		}
		if diff := cmp.Diff(want, d.slots[c.String()]); diff != "" {
			t.Errorf("%+v: the candidates for %v: %s", o, c.Key, diff)
		}
	}
	if o.Context < settings.UsualMicroBatch {
		return
	}
	want, got := map[string][]int{}, maps.Clone(d.knobs)
	for _, k := range p.Knobs() {
		want[k.Name] = k.Values
	}
	maps.DeleteFunc(got, func(name string, values []int) bool { // a knob with one value has it anyway
		return len(values) < 2 || h.judgeKnob(d, name, sidecar.Knob{}).State == SetAside
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%+v: the knobs: %s", o, diff)
	}
}

func TestSlotsAndKnobsAreTheRuntimes(t *testing.T) {
	isolate(t)
	for _, set := range isa.Usable() {
		for _, format := range []string{"Q4_0", "Q8_0", "Q4_K_M", "F16"} {
			wantAgreement(t, "random:tiny-llama:"+format, runtime.Options{Device: "cpu", ISA: set, Context: 32})
		}
	}
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(0))
	for _, cpus := range []int{1, 2, 12} {
		goruntime.GOMAXPROCS(cpus)
		for _, o := range []runtime.Options{{}, {Threads: 3}, {BatchThreads: 5}, {MicroBatch: 512}} {
			o.Device, o.Context = "cpu", 512
			wantAgreement(t, "random:tiny-llama:Q4_0", o)
		}
	}
}

func TestAGPUsSlotsAreTheRuntimes(t *testing.T) {
	isolate(t)
	cutest.Install(t)
	wantAgreement(t, "random:tiny-qwen3:Q8_0", runtime.Options{Device: "cuda", Context: 32})
}

func TestGains(t *testing.T) {
	timings := map[string]int64{"a": 100, "b": 125, "c": 200, "zero": 0, "negative": math.MinInt64}
	for _, c := range []struct {
		winner, standard, runnerUp string
		overDefault, overRunnerUp  float64
	}{{"a", "c", "b", 2, 1.25}, {"b", "b", "a", 1, 0.8}, {"a", "", "b", 0, 1.25}, {"zero", "a", "a", 0, 0}, {"a", "negative", "b", 0, 1.25}} {
		e := Entry{Winner: c.winner, Race: sidecar.Race{Default: c.standard, Timings: timings}}.withGains()
		if e.RunnerUp != c.runnerUp || e.OverDefault != c.overDefault || e.OverRunnerUp != c.overRunnerUp {
			t.Errorf("got %+v, want %+v", e, c)
		}
		if got := e.Ranking(); !slices.Equal(got, []string{"a", "b", "c", "negative", "zero"}) {
			t.Errorf("the ranking is %v", got)
		}
	}
}

func TestTamedJSONMeansTheSame(t *testing.T) {
	const wild = "é\x7f\u009b\u202e\U000e0001\\"
	text, err := json.Marshal(wild)
	must(t, err)
	var back string
	must(t, json.Unmarshal([]byte(Tame(string(text))), &back))
	if got := Tame(string(text)); back != wild || got != `"é\u007f\u009b\u202e\udb40\udc01\\"` {
		t.Errorf("got %s, which means %q", got, back)
	}
}
