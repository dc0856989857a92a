//go:build unix

package convert

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/internal/weights/mix"
)

// A truncator empties a file when it is written to.
type truncator string

func (path truncator) Write(p []byte) (int, error) { return len(p), os.Truncate(string(path), 0) }

func TestWeightsThatShrinkAreNamed(t *testing.T) {
	dir := newTiny("llama", 256, nil).save(t)
	path := filepath.Join(dir, "model.safetensors")
	if err := Folder(t.Context(), dir, must(mix.Parse("Q8_0")), truncator(path)); err == nil || !strings.Contains(err.Error(), path+" shrank") {
		t.Errorf("got %v", err)
	}
}
