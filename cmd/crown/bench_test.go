package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/sys/isa"
)

// peerLog names the file to which the fake llama-bench adds its arguments.
const peerLog = "CROWN_TEST_PEER_LOG"

func fakeLlamaBench(log string, args []string) (status int) {
	old, _ := os.ReadFile(log)
	if os.WriteFile(log, fmt.Appendln(old, strings.Join(args, " ")), 0o666) != nil || slices.Contains(args, "--fail") {
		fmt.Fprintln(os.Stderr, "loading\nerror: out of cheese")
		return 3
	}
	speed := 100
	if slices.Contains(args, "--fast") {
		speed = 250
	}
	if !slices.Contains(args, "--mute") {
		fmt.Printf("[\nsome forks log here\n{\"avg_ns\": 7, \"avg_ts\": %d.0, \"stddev_ts\": 0}]\n", speed)
	}
	return 0
}

type benchRow struct {
	Prompt    int       `json:"n_prompt"`
	Generate  int       `json:"n_gen"`
	Depth     int       `json:"n_depth"`
	Parallel  int       `json:"n_parallel"`
	Mean      float64   `json:"avg_ts"`
	Deviation float64   `json:"stddev_ts"`
	Samples   []float64 `json:"samples_ts"`
	Peer      struct {
		Flags string
		Mean  float64 `json:"avg_ts"`
		Ratio float64
	}
}

// benchJSON runs portable kernels, which spares it measuring the box's limits after each repetition.
func benchJSON(t *testing.T, flags string, more ...string) (rows []benchRow) {
	t.Helper()
	o := crown(t, slices.Concat([]string{"bench", "-m", tiny, "-o", "json", "--isa", "portable"}, strings.Fields(flags), more)...)
	must(t, json.Unmarshal([]byte(o.stdout), &rows))
	return rows
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-9*want }

func TestBenchJSON(t *testing.T) {
	isolate(t)
	var tests [][4]int
	for _, r := range benchJSON(t, "-p 20,3 -n 4 -d 0,5 -r 2 -np 2") {
		tests = append(tests, [4]int{r.Prompt, r.Generate, r.Depth, r.Parallel})
		if s := r.Samples; len(s) != 2 || !(s[0] > 0) || !near(r.Mean, (s[0]+s[1])/2) || !near(r.Deviation, math.Abs(s[0]-s[1])/math.Sqrt2) {
			t.Errorf("got %+v", r)
		}
	}
	if diff := cmp.Diff([][4]int{{20, 0, 0, 1}, {3, 0, 0, 1}, {0, 4, 0, 2}, {20, 0, 5, 1}, {3, 0, 5, 1}, {0, 4, 5, 2}}, tests); diff != "" {
		t.Error(diff)
	}
}

func TestBenchTable(t *testing.T) {
	isolate(t)
	o := crown(t, "bench", "-m", tiny, "-p", "8", "-n", "2", "-r", "1", "--profile")
	wantText(t, o.stdout, "| pp8 ", "| tg2 ", "tokens/s", "| Attend")
	wantText(t, o.stderr, "timing pp8")
	if n := len(regexp.MustCompile(` of [\d.]+ \(\d+%\)`).FindAllString(o.stdout, -1)); n != 4 && len(isa.Usable()) > 1 {
		t.Errorf("%d rates are set against the box's limits, want two for each test: %s", n, o.stdout)
	}
}

func TestBenchBesideAPeer(t *testing.T) {
	isolate(t)
	log := filepath.Join(t.TempDir(), "calls")
	t.Setenv(peerLog, log)
	peer, err := os.Executable()
	must(t, err)
	r := benchJSON(t, "-p 0 -n 2 -d 3 -r 2 -t 1", "--vs", peer, "--vs-flags", "--fast 1", "--vs-flags", "-fa 0")[0]
	if r.Peer.Flags != "--fast 1" || r.Peer.Mean != 250 || !near(r.Peer.Ratio, r.Mean/250) {
		t.Errorf("got %+v", r)
	}
	call := "-m " + pulledPath(t, tiny) + " -p 0 -n 2 -t 1 -r 1 -o json -d 3 "
	wantSame(t, "the peer's calls", readFile(t, log), strings.Repeat(call+"--fast 1\n"+call+"-fa 0\n", 2))

	args := []string{"bench", "-m", tiny, "-p", "2", "-n", "0", "-r", "1", "--isa", "portable", "--vs", peer}
	wantText(t, crown(t, args...).stdout, "100.00 ± 0.00", "ratio")
	wantFailure(t, 1, "out of cheese", append(args, "--vs-flags=--fail")...)
	wantFailure(t, 1, "printed no speed", append(args, "--vs-flags=--mute")...)
}
