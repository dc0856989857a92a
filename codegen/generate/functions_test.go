package generate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func portableOnly(lanes int) []codegen.Schedule { return make([]codegen.Schedule, 1/lanes) }

// digits has names that mean something else in the generated function. It writes its parameters as a number's digits.
func digits(b *ir.Builder) {
	out, mixed := b.Output("call").Array(ir.I32), b.Input("len")
	b.Input("unsafe").Tensor(ir.F16, 0)
	mixed.Tensor(ir.F32, 0)
	number := b.Int(0)
	for _, name := range []string{"call", "func", "launch", "work", "span0", "FuncKernel"} {
		number = number.Mul(10).Add(b.Size(name))
	}
	out.Set(b.Int(0), number.Mul(10).Add(b.Scalar("math").Round()))
	b.For("none", number.Min(0), func(i ir.Value) { out.Set(i, mixed.Load(ir.U8, i)) })
}

func scale(b *ir.Builder) {
	x, y, n, factor := b.Input("x").Array(ir.F32), b.Output("y").Array(ir.F32), b.Size("n"), b.Scalar("factor")
	b.For("i", n, func(i ir.Value) { y.Set(i, x.At(i).Mul(factor)) })
}

// goTest generates a package, and runs the tests in testdata on it.
func goTest(tb testing.TB, flags ...string) string {
	kernels := []Kernel{{Name: "Spin", Describe: loops.Spin}, {Name: "Scale", Describe: scale}}
	for _, c := range loops.Gallery() {
		if slices.Contains([]string{"Gemm", "Blur", "SpMV", "Axpy"}, c.Name) {
			kernels = append(kernels, Kernel{Name: c.Name, Describe: c.Describe})
		}
	}
	for seed := range 60 {
		c := loops.Reckless(seed)
		if _, err := contract.Analyze(c.Kernel()); err == nil {
			kernels = append(kernels, Kernel{c.Name, c.Describe, portableOnly})
		}
	}
	info, _ := debug.ReadBuildInfo()
	racing := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	table := fmt.Sprintf("package p\nimport %q\nconst racing = %v\nvar kernels = map[string]*launch.Kernel{\n", module+"/codegen/launch", racing)
	for _, k := range kernels {
		table += fmt.Sprintf("%q: %[1]sKernel,\n", k.Name)
	}
	for _, name := range []string{"Variants", "options", "Threads", "func", "FuncKernel"} {
		kernels = append(kernels, Kernel{name, digits, portableOnly})
	}

	dir := tb.TempDir()
	notes, err := Package(dir, "p", kernels...)
	if err != nil || len(notes) != 4 || !strings.Contains(notes[0], "the function of kernel Variants is Variants_") {
		tb.Fatalf("notes %q: %v", notes, err)
	}
	tests, err := os.ReadFile("testdata/functions_test.go")
	if err != nil {
		tb.Fatal(err)
	}
	for name, text := range map[string]string{
		"functions_test.go": string(tests), "table_test.go": table + "}\n",
		"go.mod":  "module " + module + "/p\ngo 1.26.0\n", // under which path it may import internal packages
		"go.work": fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", testenv.Root()),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			tb.Fatal(err)
		}
	}
	test := exec.CommandContext(tb.Context(), testenv.Tool(tb, "go"), append([]string{"test", "-vet=all", fmt.Sprint("-race=", racing)}, flags...)...)
	test.Dir = dir
	test.Env = append(test.Environ(), "GOWORK="+filepath.Join(dir, "go.work"))
	out, err := test.CombinedOutput()
	if err != nil {
		tb.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

const module = "github.com/crown/crown"

func TestTheFunctions(t *testing.T) { t.Log(goTest(t, "-v")) }

// The long calls enter the runtime and jump to loaded code in ways of the architecture's own.
func TestTheFunctionsOnARM64(t *testing.T) {
	if !testenv.Full() {
		t.Skip("only in a full run")
	}
	qemu := testenv.Tool(t, "qemu-aarch64")
	t.Setenv("GOARCH", "arm64")
	t.Setenv("CGO_ENABLED", "0")
	t.Log(goTest(t, "-v", "-race=false", "-exec", qemu+" -cpu neoverse-n1"))
}

func BenchmarkSmallCall(b *testing.B) {
	b.Log(goTest(b, "-run=^$", "-bench=.", "-benchmem", "-count=3"))
}
