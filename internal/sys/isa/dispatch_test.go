package isa_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/emulate"
)

func TestEmulatedCPUsReportTheirSets(t *testing.T) {
	for arch, cpus := range map[string]map[emulate.CPU][]string{
		"amd64": {
			"Nehalem":        {"portable"},
			"IvyBridge":      {"portable"}, // AVX and F16C, but no AVX2
			"Haswell":        {"portable", "avx2"},
			"Haswell,-fma":   {"portable"},
			"Haswell,-f16c":  {"portable"},
			"Haswell,-xsave": {"portable"}, // as under a system that does not save the YMM registers
		},
		"arm64": {
			"cortex-a72":  {"portable", "neon"},
			"neoverse-n1": {"portable", "neon", "sdot"},
			"max":         {"portable", "neon", "sdot", "i8mm"},
		},
	} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			k := emulate.Build(t, arch, nil)
			for cpu, want := range cpus {
				if got := k.Sets(t, cpu); !slices.Equal(got, want) {
					t.Errorf("%s has %v, want %v", cpu, got, want)
				}
			}
		})
	}
}

func TestRunsAgreesWithUsable(t *testing.T) {
	for _, name := range []string{"portable", "avx2", "avxvnni", "avx512", "avx512vnni", "amx", "neon", "sdot", "i8mm", "unknown"} {
		if got, want := isa.Runs(name), slices.Contains(isa.Usable(), name); got != want {
			t.Errorf("Runs(%q) is %v, want %v", name, got, want)
		}
	}
	if _, err := isa.UpTo("avx512popcnt"); err == nil {
		t.Error("avx512popcnt is a ceiling")
	}
}

func TestOnlyAMXNeedsPermission(t *testing.T) {
	if err := isa.Enable("avx512vnni"); err != nil {
		t.Error(err)
	}
	if err := isa.Enable("amx"); err == nil && !isa.Runs("amx") {
		t.Error("the system permits AMX on a CPU that lacks it")
	}
}
