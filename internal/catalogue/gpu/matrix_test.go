package gpu_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/testing/sass"
	"github.com/crown/crown/ir/quant"
)

// prefill is the device's default for many tokens.
func prefill(t *testing.T, device gpu.Target, format string) candidate {
	t.Helper()
	f, _ := quant.Lookup(format)
	all := device.Entries(f)
	return newCandidate(t, all[slices.IndexFunc(all, func(e gpu.Entry) bool { return e.Default&abi.Many != 0 })], device)
}

// The budget is 8 instructions for the 2,048 products of an m16n8k16, counted over all the loops that a block of weights takes.
func TestPrefillInstructionsForEachProduct(t *testing.T) {
	const budget, products, warps = 8, 2048, 8
	columns := map[string][]int{"Q4_K": {32, 64, 256}, "F16": {32}} // in an iteration of each loop, from the innermost out
	for format, op := range map[string]string{"Q4_K": "IMMA", "F16": "HMMA"} {
		c := prefill(t, gpu.CUDA(80), format)
		rows, tokens := c.Schedule.Axes["row"].Step(), c.Schedule.Axes["token"].Step()
		if rows != 128 || tokens != 128 || c.Program.Lanes != 32*warps {
			t.Errorf("%s: a tile of %d by %d for %d threads", c.Name(), rows, tokens, c.Program.Lanes)
		}
		for _, sm := range []int{80, 90} {
			k := sass.Assemble(t, c.Code, sm)
			loops := []sass.Loop{k.Loop}
			for len(loops[0].Loops) > 0 { // to the innermost
				loops = slices.Insert(loops, 0, loops[0].Loops[slices.IndexFunc(loops[0].Loops, func(l sass.Loop) bool { return l.Code.Count(op) > 0 })])
			}
			stage, each := k.With("BAR")[0], 0.0
			for i, columns := range columns[format] {
				each += float64(len(loops[i].Own)) / float64(rows*tokens*columns/warps/products)
			}
			if got, want := loops[0].Own.Count(op)*16*8*c.Program.Matrix.K, rows*tokens*columns[format][0]/warps; got != want {
				t.Fatalf("%s on sm_%d: the inner loop has %d products, want %d", c.Name(), sm, got, want)
			}
			t.Logf("%s on sm_%d: %.1f instructions, %d registers", c.Name(), sm, each, k.Registers)
			if copies := stage.Own.Count("LDGSTS.128"); each > budget || k.Spills > 0 || copies == 0 || stage.Own.Count("BAR") != 1 {
				t.Errorf("%s on sm_%d: %.1f instructions, %d bytes spilled, %d asynchronous copies and %d barriers in a stage",
					c.Name(), sm, each, k.Spills, copies, stage.Own.Count("BAR"))
			}
		}
	}
}

func TestMetalsTileLeavesRoomForASecond(t *testing.T) {
	for _, format := range []string{"Q4_K", "Q6_K", "Q8_0", "F16"} {
		c := prefill(t, gpu.Usual(gpu.MSL), format)
		t.Logf("%s: %d bytes", c.Name(), c.Program.ScratchSize())
		if c.Program.ScratchSize() > 16<<10 || c.Program.Matrix.K == 0 {
			t.Errorf("%s takes %d bytes of threadgroup memory, and has matrices of %v", c.Name(), c.Program.ScratchSize(), c.Program.Matrix)
		}
	}
}
