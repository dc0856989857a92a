package verify_test

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/internal/testing/testenv"
)

func setsOf(variants []abi.Variant) (sets []string) {
	for _, v := range variants {
		if !slices.Contains(sets, v.ISA) {
			sets = append(sets, v.ISA)
		}
	}
	return sets
}

func TestEachSetEqualsTheInterpreterOnItsOldestCPU(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			k := emulate.Build(t, arch, nil)
			for _, isa := range setsOf(k.Variants) {
				t.Run(isa, func(t *testing.T) {
					t.Parallel()
					k.Verify(t, k.Least(t, isa), emulate.Sample(k.Of(isa)))
				})
			}
		})
	}
}

func TestNativeAssemblyRunsFromACopy(t *testing.T) {
	t.Parallel()
	k := emulate.Build(t, "amd64", nil)
	for _, isa := range k.Sets(t, emulate.Host)[1:] { // the first is Go
		k.Verify(t, emulate.Host, k.Of(isa))
	}
}

// Here the interpreter is emulated too, and the variants are called where the linker put them.
// QEMU 7.2 gives a SIGBUS no address, so under it a file that shrinks cannot be named.
func TestNativeTestsPassUnderQEMU(t *testing.T) {
	if !testenv.Full() {
		t.Skip("only in a full run")
	}
	for _, c := range []struct{ arch, qemu, cpu string }{
		{"amd64", "qemu-x86_64", "Haswell"},
		{"arm64", "qemu-aarch64", "max"},
	} {
		t.Run(c.cpu, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "go"), "test", "-count=1", "-timeout=1h",
				"-exec", testenv.Tool(t, c.qemu)+" -cpu "+c.cpu, "-skip", "OldestCPU|FromACopy|UnderQEMU|Shrinks", ".")
			cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH="+c.arch, "CGO_ENABLED=0", "CROWN_TEST_FULL=")
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
