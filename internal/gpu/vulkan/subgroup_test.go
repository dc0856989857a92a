package vulkan_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/spirv"
)

func TestSubgroupsMustBePromised(t *testing.T) {
	adapter := vktest.Lavapipe(t)
	if !adapter.Shuffles || adapter.Subgroups < 1 {
		t.Fatalf("got %+v", adapter)
	}
	k, err := codegen.LowerGPU(irtest.Build(t, func(b *ir.Builder) {
		b.Output("sum").Array(ir.I32).Set(b.Int(0), b.Sum("i", 4, func(i ir.Value) ir.Value { return i }))
	}), codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: 4}}}, codegen.GPU{Threads: 128, Subgroup: adapter.Subgroup}, nil)
	if err != nil {
		t.Fatal(err)
	}
	code, err := spirv.Emit(k, spirv.Features{Subgroup: adapter.Subgroup})
	if err != nil {
		t.Fatal(err)
	}
	for _, adapter.Shuffles = range []bool{true, false} {
		r := rigOn(t, adapter, "")
		recording, err := r.Record([]hal.Step{{Kernel: kernel(code), Ranges: []hal.Range{r.buffer}, Grid: [3]int{1, 1, 1}}}, false)
		if err == nil {
			recording.Close()
		}
		if (err == nil) != adapter.Shuffles || err != nil && !strings.Contains(err.Error(), "cannot promise their size") {
			t.Errorf("Shuffles is %v, and the error %v", adapter.Shuffles, err)
		}
	}
}

// The driver fixes its subgroups as it is loaded, so each size takes a copy of the test.
func TestMatricesAreReadFromTheDriver(t *testing.T) {
	if os.Getenv("VK_TEST_CHILD") != "" {
		a := must(vulkan.Adapters())[0]
		t.Log("found", a.Subgroup, a.Shuffles, a.Matrices, a.ByteMatrices)
		return
	}
	const amd, radv, intel = 1, 3, 6 // lavapipe has no dot products of mixed signs, and its subgroups are narrow, as on older GPUs
	for _, c := range []struct {
		subgroup, driver int
		want             string
	}{
		{4, 0, "found 4 true [] []"}, {8, 0, "found 8 true [[8 8 8]] [[8 8 8]]"}, {16, 0, "found 16 true [] []"},
		{8, radv, "found 8 true [[8 8 8]] [[8 8 8]]"}, {8, amd, "found 8 true [] []"}, {8, intel, "found 8 true [] []"},
	} {
		child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(vktest.Env(t, vktest.Newer, vktest.Subgroup(c.subgroup), vktest.Driver(c.driver)), "VK_TEST_CHILD=1")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), c.want) {
			t.Errorf("driver %d: got %v, want %q in\n%s", c.driver, err, c.want, out)
		}
	}
}
