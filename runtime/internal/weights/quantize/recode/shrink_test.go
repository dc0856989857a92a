//go:build unix

package recode

import (
	"os"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

// onWrite is a log that acts when it is written to.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestAnInputThatShrinksIsNamed(t *testing.T) {
	path, j := save(t, tensor(t, "blk.0.ffn_up.weight", gguf.F32, 512, 512)), newJob(t, "Q8_0")
	j.Log = onWrite(func() { must(t, os.Truncate(path, 5000)) })
	if err := j.File(t.Context(), path); err == nil || !strings.Contains(err.Error(), path+" shrank") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(j.Out); err == nil {
		t.Error("a result was left")
	}
}
