// Package emulate lets tests run generated kernels on CPUs that the host is not. It needs a linux/amd64 host.
//
// QEMU runs arm64, and amd64 up to AVX2. It has no AVX-512, which runs on bare metal in Bochs. Neither has a CPU with
// AVX-VNNI, so those kernels run on the host, with a signal handler for the one instruction that it lacks. Nor has either AMX,
// so Bochs's firmware carries out those instructions when the CPU refuses them.
//
// Wherever a kernel runs, the host's interpreter says what it must compute. Assembly always runs from a copy of the
// linker's bytes, away from the rest of its program.
package emulate

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/testing/testenv"
)

// CPU is one of the constants below, or a model of QEMU's.
type CPU string

// The CPUs that are not QEMU's. Whole programs run on Host alone.
const (
	Host     CPU = "host"
	hostVNNI CPU = "host with AVX-VNNI"
	skylake  CPU = "corei7_skylake_x"
	iceLake  CPU = "corei7_icelake_u"
	withAMX  CPU = "Ice Lake with AMX"
)

var least = map[string]map[string]CPU{
	"amd64": {"portable": "Nehalem", "avx2": "Haswell", "avxvnni": hostVNNI, "avx512": skylake, "avx512vnni": iceLake, "avx512popcnt": iceLake, "amx": withAMX},
	"arm64": {"portable": "cortex-a72", "neon": "cortex-a72", "sdot": "neoverse-n1", "i8mm": "max"},
}

// Kernels is kernels_gen, built for one architecture.
type Kernels struct {
	Variants []abi.Variant // without Run

	arch, guest string
	assembly    map[string][]byte
}

// Build builds kernels_gen or, if files is not nil, those files of a package kernelsgen in its place.
func Build(t testing.TB, arch string, files map[string][]byte) *Kernels {
	t.Helper()
	k := &Kernels{arch: arch, guest: Program(t, arch, "./internal/testing/emulate/testdata/guest", "-overlay", overlay(t, files))}
	k.Variants = k.describe(t, k.Least(t, "portable")).Variants
	var err error
	if k.assembly, err = assemblyIn(k.guest); err != nil {
		t.Fatalf("reading the code of %s: %v", k.guest, err)
	}
	return k
}

// overlay returns a file that tells the go command to see files in place of kernels_gen.
func overlay(t testing.TB, files map[string][]byte) string {
	t.Helper()
	dir, shipped, replace := t.TempDir(), filepath.Join(testenv.Root(), "kernels_gen"), map[string]string{}
	entries, err := os.ReadDir(shipped) // so `go test` also drops its cached result when another architecture's code changes
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if files != nil && !entry.IsDir() {
			replace[filepath.Join(shipped, entry.Name())] = ""
		}
	}
	for name, text := range files {
		replace[filepath.Join(shipped, name)] = testenv.Write(t, dir, name, text)
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	return testenv.Write(t, dir, "overlay.json", text)
}

// Least returns the oldest CPU with an instruction set, on which an instruction from a later one traps.
func (k *Kernels) Least(t testing.TB, isa string) CPU {
	t.Helper()
	cpu, ok := least[k.arch][isa]
	if !ok {
		t.Fatalf("package emulate knows no %s CPU with %s", k.arch, isa)
	}
	return cpu
}

// Of returns the variants of one instruction set.
func (k *Kernels) Of(isa string) []abi.Variant {
	return slices.DeleteFunc(slices.Clone(k.Variants), func(v abi.Variant) bool { return v.ISA != isa })
}

// Call is one trial of a variant.
type Call struct {
	Name  string
	Code  []byte // the machine code to run; if nil, the variant is Go and is found by its name
	Trial verify.Trial
	Guard Guard
}

// Guard says what lies next to each buffer of a call. Poison shows a stray write, and a page that faults shows a read too.
// QEMU 7.2 faults even on the lanes that an AVX2 mask leaves out.
type Guard int

// The guards.
const (
	Poison Guard = iota
	PageBefore
	PageAfter
)

// Call draws a variant's trial number n. The code is the caller's to change.
func (k *Kernels) Call(t testing.TB, v abi.Variant, n int) Call {
	t.Helper()
	trial, err := verify.Draw(v, n)
	if err != nil {
		t.Fatalf("variant %s, trial %d: %v", v.Name, n, err)
	}
	return k.CallWith(t, v, trial)
}

// CallWith is [Kernels.Call] for a trial of the caller's own.
func (k *Kernels) CallWith(t testing.TB, v abi.Variant, trial verify.Trial) Call {
	t.Helper()
	code, ok := k.assembly[v.Name]
	if !ok && v.ISA != "portable" {
		t.Fatalf("the linker kept no assembly function %s", v.Name)
	}
	return Call{Name: v.Name, Code: slices.Clone(code), Trial: trial}
}

// Run makes the calls, all in one start of the CPU. For each it returns how it differs from the interpreter, or nil.
func (k *Kernels) Run(t testing.TB, cpu CPU, calls []Call) []error {
	t.Helper()
	switch cpu {
	case skylake, iceLake, withAMX:
		return runImage(t, calls, func(im *image) []byte { return bochs(t, cpu, im) })
	case hostVNNI:
		return runImage(t, calls, func(im *image) []byte { return trapVNNI(t, im) })
	}
	return k.runGuest(t, cpu, calls)
}

// Verify is [verify.Variant] on a CPU, with as many trials as [irtest.Trials] gives each format.
func (k *Kernels) Verify(t testing.TB, cpu CPU, variants []abi.Variant) {
	t.Helper()
	if len(variants) == 0 {
		t.Fatal("there are no variants to verify")
	}
	var calls []Call
	var trials []int
	for _, v := range variants {
		for n := range irtest.Trials(v.Format, testenv.Full(), 2, 12) {
			calls, trials = append(calls, k.Call(t, v, n)), append(trials, n)
		}
	}
	for i, err := range k.Run(t, cpu, calls) {
		if err != nil {
			t.Errorf("variant %s, trial %d, on %s: %v", calls[i].Name, trials[i], cpu, err)
		}
	}
	t.Logf("%d calls ran on %s", len(calls), cpu)
}

// Sample returns, for each instruction set, enough variants to have each kernel in each format of a quick run and under
// each schedule, going by the tag that ends a name. Under [testenv.Full] it returns them all.
func Sample(variants []abi.Variant) (sample []abi.Variant) {
	if testenv.Full() {
		return variants
	}
	seen := map[string]bool{}
	for _, wanted := range []int{2, 1} { // first those that are new in both ways
		for _, v := range variants {
			if irtest.Trials(v.Format, false, 1, 1) == 0 {
				continue
			}
			_, tag, _ := strings.Cut(v.Name, "_"+v.ISA)
			traits := []string{fmt.Sprintln(v.ISA, v.Kernel, "in", v.Format), fmt.Sprintln(v.ISA, v.Kernel, "under", tag)}
			if traits = slices.DeleteFunc(traits, func(trait string) bool { return seen[trait] }); len(traits) < wanted {
				continue
			}
			sample = append(sample, v)
			for _, trait := range traits {
				seen[trait] = true
			}
		}
	}
	return sample
}
