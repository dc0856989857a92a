package kernels_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/irtest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// ulp is the greatest relative error of one float32 rounding. Tolerances count roundings.
const ulp = 0x1p-24

// trials runs a case on seeded arguments, and shows check the arguments before and after each call.
func trials(t *testing.T, name string, seeds int, check func(t *testing.T, before, after irtest.Args)) {
	t.Helper()
	cases := append(irtest.Cases(), irtest.GPUCases()...)
	c := cases[slices.IndexFunc(cases, func(c irtest.Case) bool { return c.Name == name })]
	k := irtest.Build(t, c.Describe)
	for seed := range seeds {
		s := irtest.NewSource(seed)
		s.Extreme = seed%3 == 2
		args := c.Draw(t, s)
		check(t, args, irtest.Run(t, k, args))
	}
}

// checkRows compares rows that lie stride apart with what want gives, and finds the gaps between them still NaN.
func checkRows(t *testing.T, got []float64, width, stride int, want func(row, i int) (value, tolerance float64)) {
	t.Helper()
	for at, v := range got {
		row, i := at/stride, at%stride
		if i >= width {
			if !math.IsNaN(v) {
				t.Fatalf("the gap after row %d holds %g", row, v)
			}
		} else if value, tolerance := want(row, i); !(math.Abs(v-value) <= tolerance) {
			t.Fatalf("row %d, value %d of %d is %g, want %g ± %g", row, i, width, v, value, tolerance)
		}
	}
}

func TestEveryDescriptionHasACase(t *testing.T) {
	cases := slices.Concat(irtest.CPUCases(), irtest.GPUCases(), []irtest.Case{irtest.AttendBatch(kernels.Heads{})})
	files, err := filepath.Glob("*.go")
	if err != nil || len(files) == 0 {
		t.Fatalf("no source files: %v", err)
	}
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok || f.Recv != nil || !f.Name.IsExported() || f.Type.Results != nil {
				continue
			}
			if !slices.ContainsFunc(cases, func(c irtest.Case) bool { return c.Kernel() == f.Name.Name }) {
				t.Errorf("%s: %s has no case in internal/irtest", name, f.Name.Name)
			}
		}
	}
}

func TestAShapeThatADescriptionCannotTakeIsRefused(t *testing.T) {
	for want, describe := range map[string]func(*ir.Builder){
		"heads of 1x1x48":      func(b *ir.Builder) { kernels.AttendBatch(b, kernels.Heads{Dim: 48, Group: 1, Span: 1}) },
		"heads of 1x1x544":     func(b *ir.Builder) { kernels.AttendBatch(b, kernels.Heads{Dim: 544, Group: 1, Span: 1}) },
		"there is no codec3":   func(b *ir.Builder) { kernels.StoreKeys(b, 3) },
		"activations b0g0z0":   func(b *ir.Builder) { kernels.Quantize(b, quant.Activation{}) },
		"activations b48g16z0": func(b *ir.Builder) { kernels.Quantize(b, quant.Activation{Block: 48, Group: 16}) },
	} {
		if _, err := ir.Build("k", describe); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
