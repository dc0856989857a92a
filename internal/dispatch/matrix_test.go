package dispatch

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/sys/isa"
)

func TestAMatrixUnitRacesOnlyForPrefill(t *testing.T) {
	sets := []string{"portable", "neon", "sdot", "i8mm"}
	onUnit := func(name string) bool { return strings.Contains(name, "_i8mm_") }
	prefill := Key{Kernel: "MatMul", Format: "Q4_K", Class: abi.Many}
	space := newCPUSpace(prefill, sets)
	starts := space.Starts()
	if onUnit(starts[0]) || onUnit(space.Plain()) || !onUnit(starts[1]) || !slices.ContainsFunc(space.Neighbours(starts[1]), onUnit) {
		t.Errorf("the plain loops are %s, and the starts %v", space.Plain(), starts)
	}
	if name, err := space.Name("", "row: tile(4) lanes(4); token: tile(6); weight: matrix"); name != "matmul_q4_k_i8mm_16x6" {
		t.Errorf("the schedule's name is %q: %v", name, err)
	}
	for _, other := range []*cpuSpace{
		newCPUSpace(prefill, sets[:3]),
		newCPUSpace(Key{Kernel: "MatMul", Format: "Q4_K", Class: abi.One}, sets),
		newCPUSpace(Key{Kernel: "MatMul", Format: "F16", Class: abi.Many}, sets),
	} {
		if starts := other.Starts(); slices.ContainsFunc(starts, onUnit) {
			t.Errorf("%v on %v starts from %v", other.job(), other.sets, starts)
		}
	}
}

func TestAMXRacesOnlyWithPermission(t *testing.T) {
	space := newCPUSpace(Key{Kernel: "MatMul", Format: "Q8_0", Class: abi.Many}, []string{"portable", "avx2", "avx512", "avx512vnni", "amx"})
	const name = "matmul_q8_0_amx_16x16"
	refusal := isa.Enable("amx")
	if starts := space.Starts(); slices.Contains(starts, name) != (refusal == nil) {
		t.Errorf("the system's answer is %v, and the starts are %v", refusal, starts)
	}
	if _, _, err := space.Build(name); !errors.Is(err, refusal) {
		t.Errorf("building %s gives %v, want %v", name, err, refusal)
	}
}
