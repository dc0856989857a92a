package convert

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/runtime/internal/weights/mix"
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
		if files := len(must(filepath.Glob(filepath.Join(cache, "*.*")))); log.Len() > 0 != wantConversion || files != wantFiles {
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
	if len(data) < 1<<17 {
		t.Fatalf("the weights have %d bytes, too few to hide a change from a sample", len(data))
	}
	data[len(data)/8*4+3] ^= 0x80 // a sign
	if err := errors.Join(os.WriteFile(weights, data, 0o600), os.Chtimes(weights, saved, saved)); err != nil {
		t.Fatal(err)
	}
	step("new weights of the same size and time", "F16", true, 2)
	if err := os.Chtimes(weights, time.Time{}, saved.Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	step("the same weights with another time", "F16", false, 2)
}

func TestEveryFileThatIsReadIsInTheKey(t *testing.T) {
	dir, memos := newTiny("llama", 64, nil).save(t), t.TempDir()
	seen := map[string]bool{}
	for _, file := range [][2]string{
		{modulesFile, `[{"type": "sentence_transformers.models.Pooling", "path": "pool"}]`}, {"pool/config.json", "{}"}, {"pool/config.json", "[]"},
		{"sentence_bert_config.json", "{}"}, {"config_sentence_transformers.json", "{}"}, {generationFile, "{ }"}, {templateFile, "a"},
	} {
		path := filepath.Join(dir, file[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(file[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
		key := must(contentKey(t.Context(), dir, must(Sources(dir)), memos))
		if seen[key] {
			t.Errorf("%s leaves the key as it was", file[0])
		}
		seen[key] = true
	}
}

func TestAnEarlierVersionsConversionIsMadeAgainAndKept(t *testing.T) {
	dir, cache := newTiny("llama", 64, nil).save(t), t.TempDir()
	var whole, log bytes.Buffer
	where := sha256.Sum256([]byte(dir))
	old := filepath.Join(cache, fmt.Sprintf("%s-F16-%x-0123456789abcdef.gguf", modelName(dir), where[:6]))
	if err := errors.Join(Folder(t.Context(), dir, must(mix.Parse("F16")), &whole), os.WriteFile(old, whole.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if path := must(Cached(t.Context(), dir, must(mix.Parse("F16")), cache, &log)); path == old || log.Len() == 0 {
		t.Errorf("got %s, with the log %q", path, &log)
	}
	if _, err := os.Stat(old); err != nil {
		t.Error(err)
	}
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
	if left := must(filepath.Glob(filepath.Join(cache, "*.*"))); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
