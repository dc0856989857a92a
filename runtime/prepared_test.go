package runtime_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// largeModel is large enough for its prepared weights to be kept, in a home of its own.
func largeModel(t *testing.T) string {
	t.Setenv("CROWN_HOME", t.TempDir())
	shape := synth.Tiny("qwen3")
	shape.Vocab = 130_000
	return writeModel(t, shape, "Q8_0")
}

func preparedFile(t *testing.T) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(os.Getenv("CROWN_HOME"), "images", "*.image"))
	if len(found) != 1 {
		t.Fatalf("the prepared weights are in %v", found)
	}
	return found[0]
}

// addNoise overwrites 4 KiB at each of those fractions of a file's length.
func addNoise(t *testing.T, path string, fractions ...float64) {
	noise := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // which never fails
	info, err := os.Stat(path)
	must(t, errors.Join(err, os.Chmod(path, 0o666)))
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	for _, at := range fractions {
		_, err = f.WriteAt(noise, int64(at*float64(info.Size())))
		must(t, err)
	}
	must(t, f.Close())
}

func logitsAndLog(t *testing.T, path string, tokens []int32, o runtime.Options) ([][]float32, string) {
	var log strings.Builder
	o.Log = &log
	m := openModel(t, path, o)
	logits := allLogits(t, m, tokens, 40)
	must(t, m.Close())
	return logits, log.String()
}

func TestNoiseInPreparedWeightsIsFoundAndTheyAreRebuilt(t *testing.T) {
	path, tokens := largeModel(t), randomTokens(1, 3)
	want, _ := logitsAndLog(t, path, tokens, runtime.Options{})
	load := func(wantRebuilt bool) {
		t.Helper()
		before, err := os.Stat(preparedFile(t))
		must(t, errors.Join(err, os.Link(preparedFile(t), filepath.Join(t.TempDir(), "keeps its inode"))))
		got, log := logitsAndLog(t, path, tokens, runtime.Options{})
		must(t, sameBits(got, want))
		after, err := os.Stat(preparedFile(t))
		must(t, err)
		if os.SameFile(before, after) == wantRebuilt || strings.Contains(log, "fails its checksum") != wantRebuilt {
			t.Errorf("the log is %q, and the file should have been rebuilt: %v", log, wantRebuilt)
		}
	}
	load(false)
	addNoise(t, preparedFile(t), 0.9)
	load(true)
	load(false)
}

func TestAStreamedExpertThatIsDamagedComesFromTheModel(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	shape := synth.Tiny("qwen3moe")
	shape.Experts = 90 // which makes the prepared weights worth keeping
	path, tokens, o := writeModel(t, shape, "Q8_0"), randomTokens(1, 40), runtime.Options{MoEStreamCache: 8}
	want, _ := logitsAndLog(t, path, tokens, o)
	sound, err := os.ReadFile(preparedFile(t))
	must(t, err)

	var places []float64
	for i := range 50 { // so that some are in experts that these tokens use
		places = append(places, 0.1+0.017*float64(i))
	}
	addNoise(t, preparedFile(t), places...)
	if _, log := logitsAndLog(t, path, nil, o); log != "" {
		t.Errorf("a load, which should read no expert, logs %q", log)
	}
	got, log := logitsAndLog(t, path, tokens, o)
	must(t, sameBits(got, want))
	if strings.Count(log, "fails its checksum") != 1 {
		t.Errorf("the log is %q", log)
	}

	m := openModel(t, path, o)
	if rebuilt, err := os.ReadFile(preparedFile(t)); !bytes.Equal(rebuilt, sound) {
		t.Errorf("the next load did not rebuild the file: %v", err)
	}
	must(t, errors.Join(os.Chmod(preparedFile(t), 0o666), os.Truncate(preparedFile(t), int64(len(sound)/2))))
	must(t, sameBits(allLogits(t, m, tokens, len(tokens)), want))
}
