// Package release holds what the last release promised, as text under baseline/, and `make baseline` rewrites that.
// Its folder api compares the exported Go API with it, and dist builds a release's archives.
package release

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

var rewrite = flag.Bool("rewrite-baseline", false, "take the present commands, flags, variables and routes as released")

func file(list string) string {
	return filepath.Join(testenv.Root(), "internal", "release", "baseline", list)
}

// Promised returns the lines of a released list.
func Promised(t testing.TB, list string) (lines []string) {
	t.Helper()
	text, err := os.ReadFile(file(list))
	if err != nil || len(text) == 0 {
		t.Fatalf("%s is empty or unreadable: %v", list, err)
	}
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// Check fails for each line of a released list that is not among the present ones. New lines pass.
func Check(t testing.TB, list string, present []string) {
	t.Helper()
	if present = slices.Compact(slices.Sorted(slices.Values(present))); *rewrite {
		if err := os.WriteFile(file(list), []byte(strings.Join(present, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range Promised(t, list) {
		if !slices.Contains(present, line) {
			t.Errorf("the last release had %q: bring it back, or accept the break with `make baseline`", line)
		}
	}
}
