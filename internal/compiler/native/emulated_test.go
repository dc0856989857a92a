//go:build linux && amd64

package native_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestOnARM64(t *testing.T) {
	qemu, program := testenv.Tool(t, "qemu-aarch64"), filepath.Join(t.TempDir(), "native.test")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", program)
	build.Env = append(build.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	// QEMU lists a guest's code as not executable, and gives no address with a SIGBUS.
	for _, cmd := range []*exec.Cmd{build, exec.CommandContext(t.Context(), qemu, program, "-test.timeout=1m", "-test.skip=Freed|Guard")} {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%.4000s", cmd, err, out)
		}
	}
}
