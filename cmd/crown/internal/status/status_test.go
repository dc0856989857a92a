package status

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/tune/sidecar"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGains(t *testing.T) {
	timings := map[string]int64{"a": 100, "b": 125, "c": 200, "zero": 0, "negative": math.MinInt64}
	for _, c := range []struct {
		winner, standard, runnerUp string
		overDefault, overRunnerUp  float64
	}{{"a", "c", "b", 2, 1.25}, {"b", "b", "a", 1, 0.8}, {"a", "", "b", 0, 1.25}, {"zero", "a", "a", 0, 0}, {"a", "negative", "b", 0, 1.25}} {
		e := Entry{Winner: c.winner, Race: sidecar.Race{Default: c.standard, Timings: timings}}.completed()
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
