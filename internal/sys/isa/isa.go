// Package isa says which instruction sets this CPU runs.
package isa

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"
	"golang.org/x/sys/cpu"

	"github.com/crown/crown/tune/sidecar"
)

type set struct {
	name    string
	present bool
}

// sets lists this architecture's instruction sets, from the least up.
func sets() []set {
	all := []set{{"portable", true}}
	switch runtime.GOARCH {
	case "amd64":
		x := cpu.X86 // which also asks whether the system saves the registers
		avx2 := x.HasAVX2 && x.HasFMA && cpuid.CPU.Has(cpuid.F16C)
		avx512 := avx2 && x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL
		vnni := avx512 && x.HasAVX512VNNI
		all = append(all, set{"avx2", avx2}, set{"avxvnni", avx2 && cpuid.CPU.Has(cpuid.AVXVNNI)},
			set{"avx512", avx512}, set{"avx512vnni", vnni}, set{amx, vnni && x.HasAMXTile && x.HasAMXInt8 && runtime.GOOS == "linux"})
	case "arm64":
		sdot := cpu.ARM64.HasASIMDDP || cpuid.CPU.Has(cpuid.ASIMDDP)
		all = append(all, set{"neon", true}, set{"sdot", sdot}, set{"i8mm", sdot && cpu.ARM64.HasI8MM})
	}
	return all
}

// UpTo returns the instruction sets that the CPU runs, from the least up to the ceiling. An empty ceiling is none.
func UpTo(ceiling string) ([]string, error) {
	var known, usable []string
	for _, s := range sets() {
		if s.present && !slices.Contains(known, ceiling) {
			usable = append(usable, s.name)
		}
		known = append(known, s.name)
	}
	if ceiling != "" && !slices.Contains(known, ceiling) {
		return nil, fmt.Errorf("%s has no instruction set %q: use one of %s", runtime.GOARCH, ceiling, strings.Join(known, ", "))
	}
	return usable, nil
}

// Usable returns all the instruction sets that the CPU runs.
func Usable() []string {
	usable, _ := UpTo("")
	return usable
}

const amx = "amx"

// Enable readies the process to run code of an instruction set, or says why the system refuses. Only AMX needs that. It is
// left until there is such code to run, since it cannot be undone and makes the system refuse small signal stacks.
func Enable(name string) error {
	if name == amx {
		return permitTiles()
	}
	return nil
}

// PopCount is an instruction set that only users' kernels have. It is therefore neither a ceiling nor part of a [Box].
const PopCount = "avx512popcnt"

// Runs reports whether the CPU runs an instruction set.
func Runs(name string) bool {
	if name == PopCount {
		return Runs("avx512vnni") && cpu.X86.HasAVX512VPOPCNTDQ
	}
	return slices.Contains(sets(), set{name, true})
}

// Box identifies this CPU, held to the given instruction sets, in a sidecar.
func Box(sets []string) sidecar.Box {
	c := cpuid.CPU
	name := strings.TrimSpace(c.BrandName)
	if name == "" {
		name = runtime.GOARCH
	}
	return sidecar.Box{Device: "cpu", Model: fmt.Sprintf("%s (family %d, model %d)", name, c.Family, c.Model), Features: sets}
}
