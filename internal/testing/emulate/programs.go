package emulate

import (
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// Program builds one of the module's commands for an architecture, and returns its path.
func Program(t testing.TB, arch, pkg string, flags ...string) string {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the emulators are set up for a linux/amd64 host")
	}
	path := filepath.Join(t.TempDir(), filepath.Base(pkg))
	// With GPU support the program would need the other architecture's C library.
	args := slices.Concat([]string{"build", "-o", path, "-buildvcs=false", "-ldflags=-s -w", "-tags=nogpu"}, flags, []string{pkg})
	testenv.Command{Dir: testenv.Root(), Env: []string{"GOARCH=" + arch, "CGO_ENABLED=0"}}.Output(t, "go", args...)
	return path
}

// Output runs a program on the host or on one of QEMU's CPUs. The program must succeed.
func Output(t testing.TB, arch string, cpu CPU, program string, args ...string) []byte {
	t.Helper()
	line := commandLine(arch, cpu, program, args...)
	return testenv.Command{}.Output(t, line[0], line[1:]...)
}

func commandLine(arch string, cpu CPU, program string, args ...string) []string {
	line := append([]string{program}, args...)
	if cpu == Host {
		return line
	}
	qemu := map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}[arch]
	return append([]string{qemu, "-cpu", string(cpu)}, line...)
}
