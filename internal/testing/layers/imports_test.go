package layers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

const (
	module      = "github.com/crown/crown/"
	progressBar = "github.com/schollz/progressbar"
)

// folders stands for the packages in and below some of the module's folders.
type folders []string

func (f folders) hold(path string) bool {
	return slices.ContainsFunc(f, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

var (
	layout = folders{
		"ir", "codegen", "avogen", "spirv", "msl", "ptx", "kernels_gen", "tune", "runtime",
		"cmd/crown", "cmd/kernelgen", "internal", "examples",
	}
	backEnd      = folders{"codegen", "avogen", "spirv", "msl", "ptx"}
	descriptions = folders{"ir/kernels", "ir/quant"}
	launchNeeds  = folders{"internal/settings",
		"codegen/abi", "internal/compiler/fused", "internal/compiler/half", "internal/compiler/native/jump",
		"internal/sys/isa", "internal/sys/textfile", "tune/sidecar",
	}
	testHelpers = folders{"internal/testing"} // which no ban binds
)

// bans lists what a package may not import, even indirectly.
var bans = []struct {
	from, to, except folders
	rule             string
}{
	{backEnd, descriptions, nil, "passes and emitters know only small ops"},
	{
		folders{"ir"}, slices.Concat(backEnd, folders{"kernels_gen", "runtime", "tune", "internal/catalogue", "internal/compiler/machine"}), nil,
		"a description knows no target",
	},
	{
		folders{"codegen/launch"}, layout, slices.Concat(launchNeeds, folders{"codegen/launch"}),
		"a program that calls generated kernels links neither the compiler nor the runtime",
	},
	{folders{"cmd/kernelgen"}, folders{"kernels_gen", "runtime"}, nil, "the generator must build without its output"},
	{folders{"runtime"}, folders{"tune"}, folders{"tune/sidecar"}, "of the tuner, the runtime knows only the sidecar"},
	{folders{"internal"}, folders{"runtime", "tune"}, folders{"tune/sidecar"}, "internal lies below the runtime and the tuner"},
	{folders{"runtime", "tune"}, folders{progressBar}, nil, "the library reports progress to a callback"},
	{folders{"tune/sidecar"}, layout, folders{"internal/sys/textfile"}, "the sidecar's format stands alone"},
}

// graph gives each of the module's packages those that it imports, tests aside. The module's own have no prefix.
type graph map[string][]string

// chains returns a shortest chain of imports to every package that start reaches.
func (g graph) chains(start string) map[string]string {
	chains := map[string]string{start: start}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range g[queue[0]] {
			if chains[next] == "" {
				chains[next], queue = chains[queue[0]]+" -> "+next, append(queue, next)
			}
		}
	}
	delete(chains, start)
	return chains
}

func (g graph) violations() (found []string) {
	report := func(what, rule string) { found = append(found, what+": "+rule) }
	for path, imports := range g {
		chains := g.chains(path)
		for _, ban := range bans {
			for to, chain := range chains {
				if ban.from.hold(path) && ban.to.hold(to) && !ban.except.hold(to) && !testHelpers.hold(path) {
					report(chain, ban.rule)
				}
			}
		}
		// An example plays the part of a user, who may schedule any description.
		joins := slices.Contains(imports, "ir/kernels") && slices.Contains(imports, "codegen")
		if joins && !(folders{"internal/catalogue", "examples"}).hold(path) {
			report(path, "only the catalogue joins kernels and schedules")
		}
		if path == "tune" && !slices.ContainsFunc(imports, folders{"runtime"}.hold) {
			report(path, "the tuner races through the runtime")
		}
		if !layout.hold(path) {
			report(path, "the layout has no such folder")
		}
	}
	slices.Sort(found)
	return found
}

// load reads the module in dir as each system builds it, so that no build constraint hides an import.
func load(t *testing.T, dir string) graph {
	t.Helper()
	g := graph{}
	for _, platform := range [][2]string{{"linux", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		list.Dir = dir
		list.Env = append(list.Environ(), "GOOS="+platform[0], "GOARCH="+platform[1], "CGO_ENABLED=0")
		list.Stderr = t.Output()
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(out)) {
			// The standard library has a package runtime too, and its paths are those with no dot.
			paths := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.Contains(path, ".") })
			for i, path := range paths {
				paths[i] = strings.TrimPrefix(path, module)
			}
			g[paths[0]] = append(g[paths[0]], paths[1:]...)
		}
	}
	return g
}

func TestImportsPointOneWay(t *testing.T) {
	g := load(t, testenv.Root())
	if !slices.Contains(g["ir/kernels"], "ir/quant") || !slices.ContainsFunc(g["cmd/crown"], folders{progressBar}.hold) {
		t.Fatalf("the module did not load: %v", g)
	}
	for _, violation := range g.violations() {
		t.Error(violation)
	}
}

func TestEachImportRuleCanFail(t *testing.T) {
	for want, g := range map[string]graph{
		"codegen -> ir/quant: passes":                           {"codegen": {"ir", "ir/quant"}},
		"avogen/arm64 -> internal/x -> ir/kernels: passes":      {"avogen/arm64": {"internal/x"}, "internal/x": {"ir/kernels"}},
		"spirv -> ir/quant: passes":                             {"spirv": {"ir/quant"}},
		"msl -> ir/quant: passes":                               {"msl": {"ir/quant"}},
		"ptx -> ir/quant: passes":                               {"ptx": {"ir/quant"}},
		"ir/kernels -> codegen/abi: a description":              {"ir/kernels": {"codegen/abi"}},
		"runtime/model: only the catalogue":                     {"runtime/model": {"codegen", "ir/kernels"}},
		"cmd/kernelgen -> runtime/gguf: the generator":          {"cmd/kernelgen": {"runtime/gguf"}},
		"cmd/kernelgen -> internal/x -> kernels_gen: the":       {"cmd/kernelgen": {"internal/x"}, "internal/x": {"kernels_gen"}},
		"runtime/device -> tune/report: of the tuner":           {"runtime/device": {"tune/sidecar", "tune/report"}},
		"codegen/launch -> ir: a program":                       {"codegen/launch": {"codegen/abi", "ir"}},
		"tune: the tuner races":                                 {"tune": {"tune/sidecar"}},
		"tune/sidecar -> internal/sys/atomicfile: the sidecar'": {"tune/sidecar": {"internal/sys/atomicfile"}},
		"internal/x -> runtime/gguf: internal lies":             {"internal/x": {"runtime/gguf", "tune/sidecar"}},
		"internal/x -> tune/y: internal lies":                   {"internal/x": {"tune/y"}, "internal/testing/z": {"tune/y"}},
		"runtime -> " + progressBar + "/v3: the library":        {"runtime": {progressBar + "/v3"}, "cmd/crown": {progressBar + "/v3"}},
		"irregular: the layout":                                 {"irregular": {"codegen"}},
	} {
		if got := g.violations(); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("got %q, want just %q", got, want)
		}
	}
}

func TestAnIndirectImportOnOneSystemIsFound(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"go.mod":                   "module " + strings.TrimSuffix(module, "/"),
		"ir/quant/a.go":            "package quant",
		"internal/x/a.go":          "package x",
		"internal/x/a_darwin.go":   fmt.Sprintf("package x; import _ %q", module+"ir/quant"),
		"msl/a.go":                 fmt.Sprintf("package msl; import _ %q", module+"internal/x"),
		"ptx/a.go":                 "package ptx",
		"ptx/tests_exempt_test.go": fmt.Sprintf("package ptx; import _ %q", module+"ir/quant"),
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"msl -> internal/x -> ir/quant: passes and emitters know only small ops"}
	if got := load(t, dir).violations(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
