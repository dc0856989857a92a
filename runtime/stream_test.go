package runtime_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// smallCache holds two or three of a tiny model's experts, of which a layer has six.
const smallCache = 1 // MiB

func TestStreamedExpertsGiveTheSameBits(t *testing.T) {
	for _, c := range [][2]string{{"qwen3moe", "Q4_K_M"}, {"gpt-oss", "MXFP4_MOE"}, {"gemma4moe", "Q6_K"}, {"qwen35moe", "Q4_0"}} {
		t.Run(c[0], func(t *testing.T) {
			s := newSpecimen(t, c[0], c[1], 40)
			for _, cache := range []int{smallCache, 1 << 10} {
				o := runtime.Options{MoEStreamCache: cache, Threads: 2}
				m := openModel(t, s.path, o)
				s.check(t, m, 40, 40, o)
				traffic := m.Tuning().Traffic
				first := traffic.Bytes.Load()
				s.check(t, m, 9, 1, o)
				if again := traffic.Bytes.Load() > first; first == 0 || again != (cache == smallCache) {
					t.Errorf("a cache of %d MiB read %d bytes for a prompt, and then: %v", cache, first, traffic)
				}
			}
		})
	}
}

func TestExpertsStreamFromThePreparedWeights(t *testing.T) {
	home := t.TempDir()
	t.Setenv("CROWN_HOME", home)
	shape := synth.Tiny("qwen3moe")
	shape.Experts = 90 // which makes the weights worth an image
	path, tokens := writeModel(t, shape, "Q8_0"), randomTokens(1, 3)
	load := func(o runtime.Options) ([][]float32, string) {
		var log strings.Builder
		o.Log = &log
		m := openModel(t, path, o)
		defer func() { must(t, m.Close()) }()
		return allLogits(t, m, tokens, 3), log.String()
	}
	streamed := func(want [][]float32, note string) {
		t.Helper()
		got, log := load(runtime.Options{MoEStreamCache: 8})
		if must(t, sameBits(got, want)); !strings.Contains(log, note) || (note == "") != (log == "") {
			t.Errorf("the log is %q, want %q", log, note)
		}
	}
	t.Setenv("CROWN_IMAGE_CACHE", "1")
	want, _ := load(runtime.Options{})
	streamed(want, "CROWN_IMAGE_CACHE allows 1")
	t.Setenv("CROWN_IMAGE_CACHE", "")
	streamed(want, "later loads need not")
	streamed(want, "")
	resident, _ := load(runtime.Options{})
	must(t, sameBits(resident, want))
	if images, _ := filepath.Glob(filepath.Join(home, "images", "*.image")); len(images) != 1 {
		t.Errorf("the images are %v, want one for both ways", images)
	}
	t.Setenv("CROWN_HOME", filepath.Join(path, "home")) // where not even root can write
	streamed(want, "repacked each time")
}

func TestWhatStreamingRefuses(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	shape := synth.Tiny("qwen3moe")
	shape.Experts = 20
	path := writeModel(t, shape, "Q8_0")
	refused := func(o runtime.Options, parts ...string) {
		t.Helper()
		_, err := runtime.Open(t.Context(), path, o)
		wantError(t, err, parts...)
	}
	shape.Experts, shape.ExpertFFN = 3, 512 // one of which takes 1.5 MiB in F32
	_, err := runtime.Open(t.Context(), writeModel(t, shape, "F32"), runtime.Options{MoEStreamCache: smallCache})
	wantError(t, err, "is 1M, and this model needs at least")
	refused(runtime.Options{MoEStreamCache: -1}, "must be a size")
	t.Setenv("CROWN_MEMORY", "5")
	refused(runtime.Options{}, "there are 5 MiB", "--moe-stream")
	refused(runtime.Options{MoEStreamCache: 5}, "a smaller --moe-stream-cache")
	allLogits(t, openModel(t, path, runtime.Options{MoEStream: "on"}), randomTokens(1, 1), 1)

	var log strings.Builder
	m := openModel(t, "random:tiny-llama:Q4_0", runtime.Options{MoEStream: "on", Log: &log})
	if !strings.Contains(log.String(), "has no experts") || m.Tuning().Traffic != nil {
		t.Errorf("a dense model logs %q", &log)
	}
}

// spoil cuts some experts off a file, so that a pass fails after it has written to pages and states.
func spoil(t *testing.T, path string) (repair func()) {
	data, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, int64(len(data))*3/4))
	must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	return func() {
		must(t, os.WriteFile(path, data, 0o666))
		must(t, os.Chtimes(path, time.Time{}, info.ModTime()))
	}
}

func TestASequenceSurvivesAFailedRead(t *testing.T) {
	for _, arch := range []string{"qwen3moe", "qwen35moe", "gpt-oss"} { // pages alone, states, and rings
		t.Run(arch, func(t *testing.T) {
			const known, all = 100, 110
			s := newSpecimen(t, arch, "Q8_0", all)
			m := openModel(t, s.path, runtime.Options{MoEStreamCache: smallCache, Sequences: 2, MicroBatch: 32})
			one, other := newSequence(t, m), newSequence(t, m)
			must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: one, Tokens: s.tokens[:20]}}, nil))
			one.Truncate(20)
			must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: one, Tokens: s.tokens[20:known]}}, nil))

			got := make([][][]float32, 2)
			feed := func() error {
				inputs := []runtime.Input{{Sequence: one, Tokens: s.tokens[known:], AllLogits: true}, {Sequence: other, Tokens: s.tokens[:5], AllLogits: true}}
				return m.Feed(t.Context(), inputs, func(input, _ int, row []float32) { got[input] = append(got[input], slices.Clone(row)) })
			}
			repair := spoil(t, s.path)
			for range 2 { // the second may fail while it reads again what the first has lost
				if wantError(t, feed(), "cannot read an expert", "cut short"); one.Len() != known || other.Len() != 0 {
					t.Fatalf("the sequences have %d and %d tokens, want %d and 0", one.Len(), other.Len(), known)
				}
			}
			repair()
			must(t, feed())
			must(t, sameBits(got[0], s.want[known:]))
			must(t, sameBits(got[1], s.want[:5]))
		})
	}
}

func TestAReplySurvivesTheFailureOfTheOneBefore(t *testing.T) {
	path := writeModel(t, synth.Tiny("qwen35moe"), "Q8_0")
	reply := func(m *runtime.Model) (string, error) {
		return collect(m.Complete(t.Context(), strings.Repeat("one two ", 10), runtime.Params{MaxTokens: 6}))
	}
	want, err := reply(openModel(t, path, runtime.Options{}))
	must(t, err)
	m := openModel(t, path, runtime.Options{MoEStreamCache: smallCache})
	repair := spoil(t, path)
	_, err = reply(m)
	wantError(t, err, "cannot read an expert")
	repair()
	if got, err := reply(m); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
