package catalogue_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

var (
	framelessLeaf = regexp.MustCompile(`^TEXT ·\w+\(SB\), NOSPLIT\|NOFRAME, \$0-8$`)
	beyondArgs    = regexp.MustCompile(`\b(DATA|GLOBL|CALL|BL|PUSHQ|POPQ|R?SP|SB)\b`)
)

// unmovable reports whether a line of assembly has a frame, a symbol or a call, and so ties a kernel to its program.
func unmovable(line string) bool {
	code, _, _ := strings.Cut(line, "//")
	code = strings.TrimSpace(code)
	return beyondArgs.MatchString(code) && !framelessLeaf.MatchString(code)
}

func TestShippedAssemblyHasNoFrameAndNoData(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Root(), "kernels_gen", "*.s"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no assembly: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			if unmovable(line) {
				t.Errorf("%s: %s", filepath.Base(path), line)
			}
		}
	}
}

func TestFramesAndDataAreRecognized(t *testing.T) {
	for _, line := range []string{
		"TEXT ·f(SB), NOSPLIT, $0-8", "TEXT ·f(SB), NOSPLIT|NOFRAME, $16-8", "DATA c<>+0(SB)/4, $1",
		"\tVMOVUPS c<>(SB), Y0", "\tMOVQ AX, -8(SP)", "\tMOVD R0, 8(RSP)", "\tCALL AX",
	} {
		if !unmovable(line) {
			t.Errorf("%q passes", line)
		}
	}
}
