// Package mslsim checks and runs Metal source where there is no Metal. It serves tests alone.
//
// Metal is C++ enough that clang compiles it against a small header, testdata/metal_stdlib, with real address spaces.
// A lint refuses what clang would let through, and whatever lies outside the narrow subset that the header has. In
// clang's unoptimised IR, every access to a buffer or a threadgroup array becomes a call to a runtime, which checks
// bounds, alignment and races. The result is loaded into this process, and runs with one fiber for each thread.
//
// Floats are exact IEEE, with subnormals and without contraction. A real GPU is allowed less.
package mslsim

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/klauspost/cpuid/v2"

	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/internal/testing/testenv"
)

// Space says how a kernel declares a buffer.
type Space int

// Only a Device buffer can be written.
const (
	ConstDevice Space = iota
	Device
	Constant
)

// A Buffer is a kernel's parameter with the attribute [[buffer(Index)]].
type Buffer struct {
	Index int
	Name  string
	Space Space
}

// A Kernel is compiled source. It is safe for concurrent use.
type Kernel struct {
	Name       string
	MaxThreads int      // max_total_threads_per_threadgroup, or 1024 without that attribute
	Buffers    []Buffer // in the order of the parameters

	arrays        []array
	entry, grains uintptr
	budget        uint64 // instructions for one threadgroup
}

// defaultBudget takes a second or two. A tile of 64 by 64 sums, each over 8,192 products, needs a fraction of it.
const defaultBudget = 1 << 32

// Compile lints and compiles source, which holds one kernel. It skips the test on a box that cannot run the result.
func Compile(t testing.TB, source string) (*Kernel, error) {
	t.Helper()
	p, err := parse(source)
	if err != nil {
		return nil, err
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" || !cpuid.CPU.Supports(cpuid.AVX, cpuid.F16C, cpuid.FMA3) {
		testenv.Missing(t, "Metal is simulated only on linux/amd64 with F16C and FMA")
	}
	if _, err := dylib.Open("libc.so.6"); err != nil {
		testenv.Missing(t, "no library can be loaded: %v", err)
	}
	testenv.Tool(t, compiler)
	testenv.Tool(t, linker)
	library, err := p.load()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	k := &Kernel{Name: p.name, MaxThreads: p.maxThreads, Buffers: p.buffers, arrays: p.arrays, budget: defaultBudget}
	if k.entry, err = dylib.Symbol(library, "__sim_entry"); err != nil {
		return nil, err
	}
	if k.grains, err = dylib.Symbol(library, "__sim_grains"); err != nil {
		return nil, err
	}
	return k, nil
}
