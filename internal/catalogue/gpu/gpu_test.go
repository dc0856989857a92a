package gpu_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func TestMain(m *testing.M) { vktest.Main(m) }

// entries includes those of a format that the catalogue has never seen.
func entries(device gpu.Target) []gpu.Entry {
	return device.Entries(append(quant.All(), irtest.ThreeBit().Format)...)
}

// featured has every optional feature.
func featured(subgroup int, matrix ir.Shape) gpu.Target {
	device := codegen.GPU{Threads: 128, Scratch: 32 << 10, Dot: true, Subgroup: subgroup, Matrix: matrix, ByteMatrices: [2]ir.Shape{matrix}}
	if subgroup >= 32 { // as on a card
		device.Threads, device.Scratch = 1024, 64<<10
	}
	return gpu.Target{Language: gpu.SPIRV, NarrowStores: true, GPU: device}
}

var (
	lavapipeShape = ir.Shape{M: 8, N: 8, K: 8}
	square        = ir.Shape{M: 16, N: 16, K: 16}
	oblong        = ir.Shape{M: 16, N: 8, K: 16}
)

// trial is a call, and the buffers as the description's interpreter leaves them.
type trial struct {
	params        []uint32
	before, after [][]byte
}

// draw makes trial n. The first goes a little past one step of each axis; the others are small, and every second has
// extreme codes.
func draw(t *testing.T, e gpu.Entry, n int) trial {
	t.Helper()
	source := irtest.NewSource(n)
	source.Extreme = n%2 == 1
	if n == 0 {
		source.Steps = map[string]int{}
		for axis, split := range e.Schedule.Axes {
			source.Steps[axis] = split.Step()/max(split.Slices, 1) + 1
		}
		source.Steps["column"], source.Steps["channel"] = 5, 3 // these count chunks
	}
	return newTrial(t, irtest.IR(t, e.Kernel), irtest.Draw(t, e.Kernel, source))
}

func newTrial(t *testing.T, k *ir.Kernel, args irtest.Args) trial {
	t.Helper()
	before, params, _ := args.Bind(t, k)
	after, _, _ := args.Bind(t, k)
	if err := k.Run(after, params); err != nil {
		t.Fatal(err)
	}
	return trial{params, before, after}
}

// trials is how many calls check an entry. A full run has the variations on other formats only on the most featured
// testbed of each language, and their defaults on the least.
func trials(bed testbed, e gpu.Entry) int {
	n := irtest.Trials(e.Kernel.Format, testenv.Full(), 2, 4)
	wanted := slices.Contains([]string{"lavapipe8", "sm_80", "apple7"}, bed.name) || bed.name == "baseline" && e.Default != 0
	if testenv.Full() && n < 4 && !wanted {
		return 0
	}
	return n
}

// share returns the entries that a testbed checks. In a quick run they take turns, since compiling is most of the
// test's time: a testbed gets every third plan, and each plan's format differs from one testbed to the next.
func share(bed int) (chosen []gpu.Entry) {
	var formats, plans []string
	place := func(list *[]string, name string) int {
		if !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
		return slices.Index(*list, name)
	}
	all := slices.DeleteFunc(entries(testbeds[bed].device), func(e gpu.Entry) bool { return trials(testbeds[bed], e) == 0 })
	for _, e := range all {
		if e.Kernel.Name == "MatMul" {
			place(&formats, e.Kernel.Format)
		}
	}
	for i, e := range all {
		turn := i%len(testbeds) == bed || e.Kernel.Name == "RMSNorm"
		switch e.Kernel.Name {
		case "AttendBatch": // the slowest to compile
			turn = bed == 0 || testbeds[bed].lavapipe == 0
		case "MatMul":
			plan := place(&plans, e.Plan)
			turn = place(&formats, e.Kernel.Format) == (plan+3*bed)%len(formats) && plan%3 == bed%3
		}
		if turn || testenv.Full() {
			chosen = append(chosen, e)
		}
	}
	return chosen
}

// forModels are variants that only a model asks for, beyond those that stand for them among the entries.
func forModels(bed testbed) (all []gpu.Entry) {
	if !testenv.Full() || !slices.Contains([]string{"lavapipe8", "sm_80", "apple7"}, bed.name) {
		return nil
	}
	for i, f := range quant.All() {
		if f.Name != "Q4_K" {
			all = append(all, bed.device.Experts(f)[i%3])
		}
	}
	e, _ := gpu.Attention(kernels.Heads{Dim: 64, Group: 2, Keys: kernels.Q4, Values: kernels.Q4}, false)
	return append(all, e)
}

func TestVariants(t *testing.T) {
	for i, bed := range testbeds {
		t.Run(bed.name, func(t *testing.T) {
			t.Parallel()
			var all []candidate
			for _, e := range append(share(i), forModels(bed)...) {
				c := newCandidate(t, e, bed.device)
				for n := range trials(bed, e) {
					c.trials = append(c.trials, draw(t, e, n))
				}
				all = append(all, c)
			}
			bed.check(t, all)
		})
	}
}

// The inner loop of the shared tile is nothing but floats from scratch and their products, whatever the format.
func TestTheSharedTileIsDequantized(t *testing.T) {
	for _, e := range entries(gpu.Baseline()) {
		if e.Plan != "tile" {
			continue
		}
		shader, err := e.Emit(featured(32, square), nil)
		if err != nil {
			t.Fatal(err)
		}
		found := false
		for n := range ir.Walk(shader.Program.Body) {
			if n.Op != ir.OpLoop || n.Loop.Axis != "weight" && n.Loop.Axis != "column" {
				continue
			}
			loads, products := 0, 0
			for _, inner := range n.Loop.Body {
				switch {
				case inner.Op == ir.OpLoad && inner.Buffer.Access == ir.Scratch && inner.Type == ir.Float:
					loads++
				case inner.Op == ir.OpFMA:
					products++
				case inner.Op != ir.OpAdd && inner.Op != ir.OpMul || inner.Type != ir.Int:
					t.Errorf("%s: the inner loop has %v", e.Name(), inner.Op)
				}
			}
			if found = true; loads != 8*(4+4) || products != 8*4*4 {
				t.Errorf("%s: the inner loop has %d loads for %d products, want 64 for 128", e.Name(), loads, products)
			}
		}
		if !found {
			t.Errorf("%s has no staged loop", e.Name())
		}
	}
}

func TestShadersAreReproducible(t *testing.T) {
	device := featured(32, square)
	for _, e := range device.Entries(irtest.ThreeBit().Format) {
		first, err := e.Emit(device, nil)
		if err != nil {
			t.Fatal(err)
		}
		if second, _ := e.Emit(device, nil); !bytes.Equal(first.Code, second.Code) {
			t.Errorf("%s differs from one emission to the next", e.Name())
		}
	}
}
