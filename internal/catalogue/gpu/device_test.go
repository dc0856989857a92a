package gpu_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

func TestForAdapter(t *testing.T) {
	q4, _ := quant.Lookup("Q4_0")
	shapes := [][3]int{{16, 8, 8}, {16, 16, 16}, {16, 8, 16}}
	for name, c := range map[string]struct {
		change   func(a *gpu.Adapter)
		subgroup int
		many     string // the default plan
	}{
		"everything":           {func(*gpu.Adapter) {}, 32, "matrix128_16x16x16"},
		"narrow subgroups":     {func(a *gpu.Adapter) { a.Subgroup = 4 }, 4, "matrix64_16x8x16"},
		"an emulated unit":     {func(a *gpu.Adapter) { a.Software = true }, 32, "dots"},
		"an odd shape":         {func(a *gpu.Adapter) { a.Matrices = [][3]int{{24, 16, 16}} }, 32, "dots"},
		"little shared memory": {func(a *gpu.Adapter) { a.Shared = 16 << 10 }, 32, "dots"},
		"few subgroups":        {func(a *gpu.Adapter) { a.Subgroups = 2 }, 0, "dots"},
		"nothing":              {func(a *gpu.Adapter) { a.Shuffles, a.Dot = false, false }, 0, "tile"},
	} {
		a := gpu.Adapter{Threads: 1024, Shared: 32 << 10, Dot: true, Shuffles: true, Subgroup: 32, Subgroups: 32, Matrices: shapes}
		c.change(&a)
		device := gpu.ForAdapter(a)
		all := device.Entries(q4)
		e := all[slices.IndexFunc(all, func(e gpu.Entry) bool { return e.Default&abi.Many != 0 })]
		if _, err := e.Emit(device, nil); err != nil || device.Subgroup != c.subgroup || e.Plan != c.many {
			t.Errorf("%s: subgroups of %d, plan %s and error %v; want %d and %s", name, device.Subgroup, e.Plan, err, c.subgroup, c.many)
		}
	}
}

func TestByteMatricesShareTheLargestsSides(t *testing.T) {
	a := gpu.Adapter{Threads: 1024, Shared: 48 << 10, Shuffles: true, Subgroup: 32, Subgroups: 32}
	a.ByteMatrices = [][3]int{{16, 8, 32}, {16, 16, 16}, {24, 16, 32}, {16, 16, 32}, {16, 16, 32}, {16, 16, 8}}
	if got, want := gpu.ForAdapter(a).ByteMatrices, [2]ir.Shape{{M: 16, N: 16, K: 32}, square}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachClassHasOneDefault(t *testing.T) {
	for _, bed := range testbeds {
		for _, f := range quant.All() {
			for _, class := range []abi.Classes{abi.One, abi.Few, abi.Many} {
				defaults := slices.DeleteFunc(bed.device.Entries(f), func(e gpu.Entry) bool { return e.Races&e.Default&class == 0 })
				if len(defaults) != 1 {
					t.Errorf("%s, %s, class %v: %d are defaults", bed.name, f.Name, class, len(defaults))
				}
			}
		}
	}
}

// matMul returns the base of a plan.
func matMul(t *testing.T, device gpu.Target, f quant.Format, plan string) candidate {
	t.Helper()
	f.Rare = false // so that it has every plan
	all := device.Entries(f)
	return newCandidate(t, all[slices.IndexFunc(all, func(e gpu.Entry) bool { return strings.HasPrefix(e.Plan, plan) })], device)
}

func TestTheDotTileMultipliesWordsFromSharedMemory(t *testing.T) {
	device := gpu.Baseline()
	device.Dot = true
	for _, f := range irtest.Formats() {
		if f.Float != 0 {
			continue
		}
		dots := 0
		for n := range ir.Walk(matMul(t, device, f.Format, "dots").Program.Body) {
			if n.Op != ir.OpDot4 {
				continue
			}
			dots++
			if slices.ContainsFunc(n.Args[:2], func(a *ir.Node) bool { return a.Op != ir.OpLoad || a.Buffer.Access != ir.Scratch }) {
				t.Fatalf("%s: a factor of %v is not staged", f.Name, n)
			}
		}
		if dots != 4*4*8 {
			t.Errorf("%s: %d packed products, want 8 for each of 4 rows and 4 tokens", f.Name, dots)
		}
	}
}

// Activations of real models pass f16's greatest value, and the products of small scales fall below its least.
func TestMatricesKeepTheirRange(t *testing.T) {
	bed := bedNamed("lavapipe8")
	var all []candidate
	for _, f := range irtest.Formats() {
		if f.Rare || !testenv.Full() && f.Name != "Q4_K" {
			continue
		}
		c, source := matMul(t, bed.device, f.Format, "matrix"), irtest.NewSource(1)
		c.trials = append(c.trials, draw(t, c.Entry, 0))
		for _, exponent := range []int{30, -30} {
			const rows, tokens, blocks = 5, 3, 5
			x := source.Activations(tokens*blocks, f.Weights)
			for i := range x {
				x[i] = math.Ldexp(x[i], exponent+3*(i/f.Weights%blocks)) // so the last block, which is ragged, sets the scale
			}
			c.trials = append(c.trials, newTrial(t, irtest.IR(t, c.Kernel), f.MatMul(t, f.Draw(source, rows*blocks), x, blocks, rows)))
		}
		if c.Program.Matrix == (ir.Shape{}) {
			t.Errorf("%s does not use the matrix unit", c.Name())
		}
		all = append(all, c)
	}
	bed.check(t, all)
}
