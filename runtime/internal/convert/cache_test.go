package convert

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/internal/mix"
)

func TestCached(t *testing.T) {
	m, cache := newTiny("llama", 64, nil), filepath.Join(t.TempDir(), "new")
	dir := m.save(t)
	step := func(what, mixName string, wantConversion bool, wantFiles int) string {
		t.Helper()
		var log, direct bytes.Buffer
		path, err := Cached(t.Context(), dir, must(mix.Parse(mixName)), cache, &log)
		if err = errors.Join(err, Folder(t.Context(), dir, must(mix.Parse(mixName)), &direct)); err != nil {
			t.Fatalf("%s: %v", what, err)
		}
		if !bytes.Equal(must(os.ReadFile(path)), direct.Bytes()) {
			t.Errorf("%s: the cached file is not the folder's conversion", what)
		}
		if files := len(must(os.ReadDir(cache))); log.Len() > 0 != wantConversion || files != wantFiles {
			t.Errorf("%s: log %q and %d files; want a conversion: %t, and %d", what, &log, files, wantConversion, wantFiles)
		}
		return path
	}
	step("first", "Q8_0", true, 1)
	step("again", "Q8_0", false, 1)
	path := step("another mix", "F16", true, 2)
	if err := os.Truncate(path, 20000); err != nil {
		t.Fatal(err)
	}
	step("damaged", "F16", true, 2)
	if err := os.WriteFile(filepath.Join(dir, templateFile), []byte("{{ 1 }}"), 0o600); err != nil {
		t.Fatal(err)
	}
	step("a new template", "F16", true, 2)

	weights := filepath.Join(dir, "model.safetensors")
	saved, data := must(os.Stat(weights)).ModTime(), must(os.ReadFile(weights))
	data[len(data)-4]++
	if err := errors.Join(os.WriteFile(weights, data, 0o600), os.Chtimes(weights, saved, saved)); err != nil {
		t.Fatal(err)
	}
	step("new weights of the same size and time", "F16", true, 2)
}

func TestFailedConversionLeavesNothing(t *testing.T) {
	m, cache := newTiny("llama", 64, nil), t.TempDir()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Cached(cancelled, m.save(t), must(mix.Parse("F16")), cache, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	m.tensors["lm_head.weight"].values[9] = float32(math.NaN())
	_, err := Cached(t.Context(), m.save(t), must(mix.Parse("F16")), cache, nil)
	if err == nil || !strings.Contains(err.Error(), `"lm_head.weight": a weight is NaN`) {
		t.Errorf("NaN: %v", err)
	}
	if left := must(os.ReadDir(cache)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
