package emulate

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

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
	tool(t, testenv.Root(), []string{"GOARCH=" + arch, "CGO_ENABLED=0"}, "go", args...)
	return path
}

// Output runs a program on the host or on one of QEMU's CPUs. The program must succeed.
func Output(t testing.TB, arch string, cpu CPU, program string, args ...string) []byte {
	t.Helper()
	line := commandLine(arch, cpu, program, args...)
	return tool(t, "", nil, line[0], line[1:]...)
}

func commandLine(arch string, cpu CPU, program string, args ...string) []string {
	line := append([]string{program}, args...)
	if cpu == Host {
		return line
	}
	qemu := map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}[arch]
	return append([]string{qemu, "-cpu", string(cpu)}, line...)
}

// try runs a program in dir, with more variables in its environment. A wrong kernel may loop for ever, so the time
// is bounded.
func try(t testing.TB, dir string, env []string, name string, args ...string) ([]byte, error) {
	t.Helper()
	patience := 5 * time.Minute
	if testenv.Full() {
		patience = time.Hour
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, testenv.Tool(t, name), args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(cmd.Environ(), env...)
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%.4000s", cmd, err, &complaints)
	}
	return output, err
}

// tool is try for a program that must succeed.
func tool(t testing.TB, dir string, env []string, name string, args ...string) []byte {
	t.Helper()
	output, err := try(t, dir, env, name, args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// write returns the file's path.
func write(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
