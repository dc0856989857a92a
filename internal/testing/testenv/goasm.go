package testenv

import (
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// GoAssemble returns what Go's assembler makes of each function in the text, in order. The text may use textflag.h.
func GoAssemble(t testing.TB, arch, text string) (functions [][]byte) {
	t.Helper()
	dir := t.TempDir()
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(cmd.Environ(), "GOARCH="+arch)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%.2000s", cmd, err, out)
		}
		return string(out)
	}
	if err := os.WriteFile(filepath.Join(dir, "code.s"), []byte("#include \"textflag.h\"\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	include := filepath.Join(strings.TrimSpace(run("env", "GOROOT")), "pkg", "include")
	for line := range strings.Lines(run("tool", "asm", "-S", "-p", "code", "-I", include, "code.s")) {
		if strings.Contains(line, " STEXT ") {
			functions = append(functions, nil)
		}
		// Bytes are listed after their offset, and before the same as text. An instruction has a longer number there.
		if _, rest, _ := strings.Cut(line, " "); strings.HasPrefix(line, "\t0x") && len(rest) > 2 && rest[2] == ' ' {
			digits, _, _ := strings.Cut(rest, "  ")
			data, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
			if err != nil {
				t.Fatalf("the assembler listed %q: %v", line, err)
			}
			functions[len(functions)-1] = append(functions[len(functions)-1], data...)
		}
	}
	return functions
}
