package runtime_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

var longPrompt = strings.Repeat("~^", 35) // of two pages and a little more

func entriesIn(dir string) int {
	paths, _ := filepath.Glob(filepath.Join(dir, "prefixes", "*"))
	return len(paths)
}

func TestEntriesAreKeyedByEveryWeight(t *testing.T) {
	for _, home := range []string{t.TempDir(), filepath.Join(os.DevNull, "none")} {
		t.Setenv("CROWN_HOME", home)
		dir := t.TempDir()
		for i, c := range []struct {
			tensor  string
			entries int
		}{{"", 2}, {"", 2}, {"blk.0.ffn_up.weight", 4}, {"blk.0.attn_norm.weight", 6}} {
			m := openModel(t, writeModel(t, synth.Tiny("llama"), "Q8_0", func(f *gguf.File) {
				if i := slices.IndexFunc(f.Tensors, func(t gguf.Tensor) bool { return t.Name == c.tensor }); i >= 0 {
					f.Tensors[i].Data[4]++
				}
			}), runtime.Options{CacheDir: dir})
			_, err := collect(m.Complete(t.Context(), longPrompt, runtime.Params{MaxTokens: 1}))
			must(t, err)
			if must(t, m.Close()); entriesIn(dir) != c.entries {
				t.Errorf("with the home %s, model %d has left %d entries, want %d", home, i, entriesIn(dir), c.entries)
			}
		}
	}
}

func TestASequenceTakesAReplysPagesOnlyOnceTheyAreSaved(t *testing.T) {
	o := runtime.Options{CacheDir: t.TempDir()}
	m := openModel(t, "random:tiny-llama:Q8_0", o)
	want, err := collect(m.Complete(t.Context(), longPrompt, runtime.Params{MaxTokens: 1}))
	must(t, err)
	s := newSequence(t, m)
	if entriesIn(o.CacheDir) != 2 {
		t.Errorf("there are %d entries", entriesIn(o.CacheDir))
	}
	must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: randomTokens(1, 70)}}, func(int, int, []float32) {}))
	s.Close()
	if got, err := collect(m.Complete(t.Context(), longPrompt, runtime.Params{MaxTokens: 1})); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
