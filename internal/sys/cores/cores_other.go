//go:build !linux

package cores

import (
	"runtime"

	"github.com/klauspost/cpuid/v2"
)

func physical() int {
	if cpuid.CPU.PhysicalCores > 0 {
		return cpuid.CPU.PhysicalCores
	}
	return runtime.NumCPU()
}
