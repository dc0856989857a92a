package layers

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/crown/crown/internal/testing/testenv"
)

const module = "github.com/crown/crown/"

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
	{folders{"cmd/kernelgen"}, folders{"kernels_gen", "runtime"}, nil, "the generator must build without its output"},
	{folders{"runtime"}, folders{"tune"}, folders{"tune/sidecar"}, "of the tuner, the runtime knows only the sidecar"},
	{folders{"tune/sidecar"}, layout, folders{"internal/sys/textfile"}, "the sidecar's format stands alone"},
}

// graph gives each of the module's packages the others that it imports, tests aside.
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
				if ban.from.hold(path) && ban.to.hold(to) && !ban.except.hold(to) {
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
		env := append(os.Environ(), "GOOS="+platform[0], "GOARCH="+platform[1], "CGO_ENABLED=0")
		all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports, Dir: dir, Env: env}, "./...")
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range all {
			for _, err := range p.Errors {
				t.Error(err)
			}
			path := strings.TrimPrefix(p.PkgPath, module)
			imports := g[path]
			for _, imported := range slices.Sorted(maps.Keys(p.Imports)) {
				if ours, ok := strings.CutPrefix(imported, module); ok && !slices.Contains(imports, ours) {
					imports = append(imports, ours)
				}
			}
			g[path] = imports
		}
	}
	return g
}

func TestImportsPointOneWay(t *testing.T) {
	sources(t, layout) // `go test` forgets a cached result only for files that the test itself has read
	g := load(t, testenv.Root())
	if !slices.Contains(g["ir/kernels"], "ir/quant") {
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
		"tune: the tuner races":                                 {"tune": {"tune/sidecar"}},
		"tune/sidecar -> internal/sys/atomicfile: the sidecar'": {"tune/sidecar": {"internal/sys/atomicfile"}},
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
