// Package docs_test compiles and runs the Go that the docs show, in a module outside Crown's. The tests of cmd/crown run
// their commands.
package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// blocks returns a page's fenced blocks of one language, which is "" for plain text.
func blocks(t *testing.T, page, language string) (all []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	must(t, err)
	for _, match := range regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$").FindAllStringSubmatch(string(text), -1) {
		if match[1] == language {
			all = append(all, match[2])
		}
	}
	if all == nil {
		t.Fatalf("%s has no block of the language %q", page, language)
	}
	return all
}

// outsider returns a folder for a module that takes Crown from the checkout.
func outsider(t *testing.T) string {
	dir := t.TempDir()
	work := fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", testenv.Root())
	must(t, os.WriteFile(filepath.Join(dir, "go.work"), []byte(work), 0o666))
	return dir
}

// run returns what a program writes to its standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v", program, args, err)
	}
	return string(out)
}

func TestTheExamplesPrintWhatTheirPageSays(t *testing.T) {
	examples := filepath.Join(testenv.Root(), "examples")
	for i, files := range [][]string{
		{"tutorial/go.mod", "tutorial/main.go", "tutorial/describe/describe.go", "tutorial/gen/main.go"},
		{"schedules/go.mod", "schedules/main.go", "schedules/cosine/cosine.go", "schedules/gen/main.go"}, // the last release's tutorial
	} {
		dir := outsider(t)
		for _, name := range files {
			text, err := os.ReadFile(filepath.Join(examples, name))
			must(t, err)
			_, name, _ = strings.Cut(name, "/")
			must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o777))
			must(t, os.WriteFile(filepath.Join(dir, name), text, 0o666))
		}
		run(t, dir, "go", "generate", "./...")
		want := blocks(t, filepath.Join(examples, "README.md"), "")[i]
		if got := run(t, dir, "go", "run", "."); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestThePagesQuoteTheTutorial(t *testing.T) {
	var code strings.Builder
	for _, name := range []string{"main.go", "describe/describe.go", "gen/main.go"} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), "examples", "tutorial", name))
		must(t, err)
		code.Write(text)
	}
	for _, page := range []string{"README.md", "examples/README.md"} {
		for line := range strings.Lines(strings.Join(blocks(t, filepath.Join(testenv.Root(), page), "go"), "")) {
			if line = strings.TrimSpace(line); !strings.Contains(code.String(), line) {
				t.Errorf("%s has a line that the tutorial lacks: %s", page, line)
			}
		}
	}
}

// frame is what the docs leave out around their statements.
const frame = `package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/tune"
)

var _ = []any{json.Valid, fmt.Print, http.Serve, server.New, tune.Model} // a page need not use them all

func main() {
	if err := example(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func example(ctx context.Context) error {
%s
	return nil
}
`

func TestTheGoExamplesRun(t *testing.T) {
	for _, page := range []string{filepath.Join(testenv.Root(), "docs", "usage.md"), filepath.Join("testdata", "released.md")} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			all := blocks(t, page, "go")
			// Each block has a scope inside the last one's, so it may use that one's names or declare them again.
			statements := strings.Join(all, "{\n") + strings.Repeat("}\n", len(all)-1)
			dir := outsider(t)
			must(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/docs\ngo 1.26.0\n"), 0o666))
			must(t, os.WriteFile(filepath.Join(dir, "main.go"), fmt.Appendf(nil, frame, statements), 0o666))
			program := filepath.Join(dir, "example.exe")
			run(t, dir, "go", "build", "-o", program)

			// In the folder of the test models, a name on the hub is a model's path.
			models := filepath.Join(testenv.Model(t, runtime.DefaultModel), "..", "..")
			t.Setenv("CROWN_HOME", t.TempDir())
			t.Setenv("CROWN_DEVICE", "cpu")
			t.Setenv("HF_HUB_OFFLINE", "1")
			if reply := run(t, models, program); len(strings.Fields(reply)) < 2 {
				t.Errorf("got %q, want a reply", reply)
			}
		})
	}
}
