package vktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/testing/testenv"
)

// nullRadeon has RADV, Mesa's driver for AMD, make up a GPU of a family such as "navi21". It compiles shaders, and runs nothing.
func nullRadeon(family string) Setting {
	return func(t testing.TB, e *environment) {
		t.Helper()
		e.driver = find(t, "the system's RADV", "/usr/share/vulkan/icd.d/radeon_icd*.json")
		variable("RADV_FORCE_FAMILY", family)(t, e)
	}
}

// Radeon is such a GPU.
type Radeon struct {
	vulkan.Adapter
	program string
}

// OpenRadeon calls [Setenv], so the test cannot be parallel.
func OpenRadeon(t testing.TB, family string) Radeon {
	t.Helper()
	r := Radeon{Lavapipe(t, nullRadeon(family)), filepath.Join(t.TempDir(), "statistics")}
	find(t, "conda-forge's libvulkan-headers", beside(t, "include/vulkan/vulkan.h"))
	testenv.Command{}.Output(t, "gcc", "-Wall", "-Wextra", "-Werror", "-I", beside(t, "include"), "-o", r.program,
		filepath.Join(testenv.Root(), "internal/testing/vktest/testdata/statistics.c"), "-l:libvulkan.so.1")
	return r
}

// Statistics is what RADV's compiler says of a shader, by VK_KHR_pipeline_executable_properties.
type Statistics struct {
	VGPRs, SGPRs int
	SpilledVGPRs int `json:"Spilled VGPRs"`
	SpilledSGPRs int `json:"Spilled SGPRs"` // these go to lanes of a vector register, and not to memory
	Scratch      int `json:"Scratch size"`  // bytes of memory for spills
	Shared       int `json:"LDS size"`
	Occupancy    int `json:"Subgroups per SIMD"`
	Instructions int
}

// Compile makes a pipeline of each shader.
func (r Radeon) Compile(t testing.TB, shaders [][]byte) (all []Statistics) {
	t.Helper()
	dir, args := t.TempDir(), []string{fmt.Sprint(r.Subgroup)}
	for i, code := range shaders {
		args = append(args, testenv.Write(t, dir, fmt.Sprint(i, ".spv"), code))
	}
	out := testenv.Command{}.Output(t, r.program, args...)
	out = out[max(bytes.IndexByte(out, '['), 0):] // The validation layer first says where it logs.
	if err := json.Unmarshal(out, &all); err != nil || len(all) != len(shaders) {
		t.Fatalf("%d of %d shaders have statistics: %v in %.1000s", len(all), len(shaders), err, out)
	}
	return all
}
