package layers

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/crown/crown/internal/testing/testenv"
)

const maxInternalFolders = 10

// bannedText lists what a file may not match.
var bannedText = []struct {
	file    string
	pattern *regexp.Regexp
	rule    string
}{
	{"go.mod", regexp.MustCompile(`(?m)^replace\b`), "`go install` refuses a module that replaces another"},
	{"go.mod", regexp.MustCompile(`openai|anthropic|chromedp|vulkan-go`), "users inherit the root's requirements, so this one belongs to e2e"},
	{"examples/tutorial/go.mod", regexp.MustCompile(`(?m)^module ` + module), "the tutorial must not reach internal packages"},
}

var generated = regexp.MustCompile(`(?m)^// Code generated .*DO NOT EDIT\.$`)

func fileViolations(t *testing.T, root fs.FS) (found []string) {
	t.Helper()
	internalFolders := 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && entry.Name()[0] == '.':
			return fs.SkipDir
		case entry.IsDir() && path.Dir(name) == "internal":
			internalFolders++
		}
		if ext := path.Ext(name); ext != ".mod" && ext != ".go" && ext != ".s" {
			return nil
		}
		text, err := fs.ReadFile(root, name)
		for _, ban := range bannedText {
			if name == ban.file && ban.pattern.Match(text) {
				found = append(found, fmt.Sprintf("%s has %q: %s", name, ban.pattern.Find(text), ban.rule))
			}
		}
		if (folders{"kernels_gen"}).hold(name) && !generated.Match(text) {
			found = append(found, name+": only the generator writes to this folder")
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if internalFolders > maxInternalFolders {
		found = append(found, fmt.Sprintf("internal has %d folders, want at most %d", internalFolders, maxInternalFolders))
	}
	return found
}

// Reading every source file also has `go test` forget this package's cached results when an import changes.
func TestTheTreeKeepsItsShape(t *testing.T) {
	for _, violation := range fileViolations(t, os.DirFS(testenv.Root())) {
		t.Error(violation)
	}
}

func TestEachFileRuleCanFail(t *testing.T) {
	file := func(name, text string) fstest.MapFS { return fstest.MapFS{name: {Data: []byte(text)}} }
	crowded := fstest.MapFS{}
	for i := range maxInternalFolders + 1 {
		crowded[fmt.Sprintf("internal/p%d/below/a.go", i)] = &fstest.MapFile{}
	}
	for want, root := range map[string]fs.FS{
		`go.mod has "replace"`:                  file("go.mod", "module m\nreplace a => ../a\n"),
		`go.mod has "chromedp"`:                 file("go.mod", "module m\nrequire github.com/chromedp/chromedp v0.24.8\n"),
		`examples/tutorial/go.mod has "module `: file("examples/tutorial/go.mod", "module "+module+"examples\n"),
		"kernels_gen/a.s: only the generator":   file("kernels_gen/a.s", "RET"),
		"internal has 11 folders":               crowded,
	} {
		if got := fileViolations(t, root); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want just %q", got, want)
		}
	}
}
