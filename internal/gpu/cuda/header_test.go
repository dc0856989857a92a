package cuda

import (
	"debug/elf"
	"fmt"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
)

// headers is NVIDIA's, and claims about them for a C compiler to judge.
type headers struct {
	t             *testing.T
	include, text string
	names         map[string]string
	claimed       map[reflect.Type]bool
	claims        strings.Builder
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

func readHeaders(t *testing.T) *headers {
	h := &headers{t: t, include: filepath.Dir(cutest.Toolkit(t, "include/cuda.h")), names: map[string]string{}, claimed: map[reflect.Type]bool{}}
	for _, name := range []string{"cuda.h", "cudaTypedefs.h"} {
		text, err := os.ReadFile(filepath.Join(h.include, name))
		if err != nil {
			t.Fatal(err)
		}
		h.text += string(text)
	}
	for _, name := range regexp.MustCompile(`CU\w+`).FindAllString(h.text, -1) {
		h.names[fold(name)] = name
	}
	return h
}

// name returns the identifier that is ours but for its prefix, letter case and underscores.
func (h *headers) name(ours string) string {
	for _, prefix := range []string{"CU", "CUDA"} {
		if found := h.names[fold(prefix+ours)]; found != "" {
			return found
		}
	}
	h.t.Fatalf("cuda.h has no %s", ours)
	return ""
}

func (h *headers) claim(format string, args ...any) {
	claim := fmt.Sprintf(format, args...)
	fmt.Fprintf(&h.claims, "_Static_assert(%s, %q);\n", claim, claim)
}

func (h *headers) same(a, b string) { h.claim("__builtin_types_compatible_p(%s, %s)", a, b) }

// check returns the claims that are false. The first macro declares each version of a function under its symbol's own
// name, and the second drops what Go cannot say.
func (h *headers) check() error {
	gcc := exec.CommandContext(h.t.Context(), testenv.Tool(h.t, "gcc"),
		"-fsyntax-only", "-D__CUDA_API_VERSION_INTERNAL", "-Dconst=", "-I", h.include, "-x", "c", "-")
	gcc.Stdin = strings.NewReader("#include <stddef.h>\n#include <cudaTypedefs.h>\n" + h.claims.String())
	if out, err := gcc.CombinedOutput(); err != nil {
		return fmt.Errorf("gcc: %w: %s", err, out)
	}
	return nil
}

// cType returns what a type is in C, and claims that the two have one layout.
func (h *headers) cType(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return h.cType(t.Elem()) + " *"
	}
	name := map[string]string{
		"uint8": "char", "int32": "int", "uint32": "unsigned", "uint64": "unsigned long long", "float32": "float",
		"Pointer": "void *", "size": "size_t", "error": "CUresult",
	}[t.Name()]
	if name == "" {
		name = h.name(t.Name())
	}
	if h.claimed[t] || t.Kind() == reflect.Interface {
		return name
	}
	h.claimed[t] = true
	h.claim("sizeof(%s) == %d && _Alignof(%[1]s) == %[3]d", name, t.Size(), t.Align())
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		field := t.Field(i)
		member := strings.ToLower(field.Name[:1]) + field.Name[1:]
		if t == reflect.TypeFor[memcpy3DV2]() && i >= t.NumField()-3 { // the only members that start with a capital
			member = field.Name
		}
		h.claim("offsetof(%s, %s) == %d", name, member, field.Offset)
		h.same(fmt.Sprintf("__typeof__(((%s *)0)->%s)", name, member), h.cType(field.Type))
	}
	return name
}

// prototype returns the header's type for a function as the oldest driver that we take has it.
func (h *headers) prototype(function string) string {
	newest := 0
	for _, m := range regexp.MustCompile(`PFN_`+function+`_v(\d+)\)`).FindAllStringSubmatch(h.text, -1) {
		if number, _ := strconv.Atoi(m[1]); version(number) <= leastVersion {
			newest = max(newest, number)
		}
	}
	return fmt.Sprintf("PFN_%s_v%d", function, newest)
}

func TestTheAPIIsTheHeaders(t *testing.T) {
	h := readHeaders(t)
	for field := range reflect.TypeFor[functions]().Fields() {
		var params []string
		for param := range field.Type.Ins() {
			params = append(params, h.cType(param))
		}
		ours := fmt.Sprintf("%s (*)(%s)", h.cType(field.Type.Out(0)), strings.Join(params, ", "))
		h.same("__typeof__(&"+symbol(field)+")", ours)
		h.same(h.prototype("cu"+field.Name), ours)

		// Versions may differ only in what they do, so a type does not tell them apart.
		name := "cu" + field.Name
		renamed := regexp.MustCompile(`#define ` + name + ` +(?:__CUDA_API_PT..\()?(\w+)`).FindStringSubmatch(h.text)
		laterThanOurs := name == "cuGraphAddKernelNode" || name == "cuEventElapsedTime" // their _v2 came in CUDA 12
		if renamed != nil && !laterThanOurs && renamed[1] != symbol(field) {
			t.Errorf("%s is %s in cuda.h", symbol(field), renamed[1])
		}
	}
	for _, object := range vktest.Declarations(t, "api.go") {
		if c, ok := object.(*types.Const); ok {
			h.claim("%s == %v", h.name(c.Name()), c.Val())
		}
	}
	if err := h.check(); err != nil {
		t.Fatal(err)
	}
	if h.same("__typeof__(&cuMemAlloc)", "CUresult (*)(CUdeviceptr *, size_t)"); h.check() == nil {
		t.Error("a symbol of the wrong version passes")
	}
}

func TestEveryStickyErrorLosesTheDevice(t *testing.T) {
	sticky, found := regexp.MustCompile(`relaunched|cannot be used anymore`), 0
	for _, m := range regexp.MustCompile(`/\*\*((?:[^*]|\*[^/])*)\*/\s*(CUDA_ERROR_\w+) += (\d+)`).FindAllStringSubmatch(enumOf(t, "cudaError_enum"), -1) {
		if sticky.MatchString(m[1]) {
			found++
			if code, _ := strconv.Atoi(m[3]); kinds[result(code)] != ErrDeviceLost { //nolint:errorlint // The table holds it bare.
				t.Errorf("%s is not marked", m[2])
			}
		}
	}
	if found < 10 {
		t.Errorf("found only %d", found)
	}
}

func enumOf(t *testing.T, name string) string {
	text, err := os.ReadFile(cutest.Toolkit(t, "include/cuda.h"))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "enum "+name)
	body, _, _ := strings.Cut(rest, "\n}")
	return body
}

// The stub exports all that the driver does. It is only read, since it would take the stand-in's place if loaded.
func TestTheDriverExportsEverySymbol(t *testing.T) {
	stub := must(elf.Open(cutest.Toolkit(t, "lib*/stubs/libcuda.so")))
	defer func() { must(0, stub.Close()) }()
	exported := must(stub.DynamicSymbols())
	for field := range reflect.TypeFor[functions]().Fields() {
		if !slices.ContainsFunc(exported, func(s elf.Symbol) bool { return s.Name == symbol(field) }) {
			t.Errorf("there is no %s", symbol(field))
		}
	}
}
