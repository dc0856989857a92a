package vktest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// Validate returns what spirv-val has against a shader for Vulkan 1.1.
func Validate(t testing.TB, code []byte) error {
	t.Helper()
	_, err := testenv.Command{Input: string(code)}.Try(t, "spirv-val", "--target-env", "vulkan1.1", "-")
	return err
}

// Headers is some of Khronos's C headers, and claims about them for a C compiler to judge.
type Headers struct {
	Text string

	t       testing.TB
	include string
	names   map[string]string
	source  strings.Builder
}

// ReadHeaders finds headers in the prefix that spirv-val is installed in, or in the system's.
func ReadHeaders(t testing.TB, paths ...string) *Headers {
	t.Helper()
	h := &Headers{t: t, include: beside(t, "include"), names: map[string]string{}}
	if _, err := os.Stat(filepath.Join(h.include, paths[0])); err != nil {
		h.include = "/usr/include"
	}
	h.source.WriteString("#include <stddef.h>\n")
	for _, path := range paths {
		text, err := os.ReadFile(filepath.Join(h.include, path))
		if err != nil {
			testenv.Missing(t, "the header %s", path)
		}
		h.Text += string(text)
		fmt.Fprintf(&h.source, "#include <%s>\n", path)
	}
	for _, name := range regexp.MustCompile(`\w+`).FindAllString(h.Text, -1) {
		h.names[fold(name)] = name
	}
	return h
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// Name returns the identifier that is name, with or without the prefix, but for letter case and underscores.
func (h *Headers) Name(prefix, name string) string {
	h.t.Helper()
	for _, guess := range []string{prefix + name, name} {
		if found := h.names[fold(guess)]; found != "" {
			return found
		}
	}
	h.t.Fatalf("the headers have no %s", name)
	return ""
}

// Claim notes that a C expression has a value.
func (h *Headers) Claim(expression string, value any) {
	fmt.Fprintf(&h.source, "_Static_assert((%s) == %v, %q);\n", expression, value, fmt.Sprint(expression, " is not ", value))
}

// Check returns the claims that are false.
func (h *Headers) Check() error {
	_, err := testenv.Command{Input: h.source.String()}.Try(h.t, "gcc", "-fsyntax-only", "-I", h.include, "-x", "c", "-")
	return err
}

// Declarations returns all that a Go file declares. The file must stand alone.
func Declarations(t testing.TB, path string) (all []types.Object) {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	checked, err := (&types.Config{Importer: importer.Default()}).Check(path, files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range checked.Scope().Names() {
		all = append(all, checked.Scope().Lookup(name))
	}
	return all
}
