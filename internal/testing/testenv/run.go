package testenv

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// A Command is how to run a [Tool].
type Command struct {
	Dir, Input string
	Env        []string // beside the test's own
}

// Try returns the tool's output, and if it fails an error with its complaints. A wrong kernel may loop for ever, so the
// time is bounded.
func (c Command) Try(t testing.TB, name string, args ...string) ([]byte, error) {
	t.Helper()
	patience := 5 * time.Minute
	if Full() {
		patience = time.Hour
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, Tool(t, name), args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = c.Dir, append(os.Environ(), c.Env...), strings.NewReader(c.Input), &complaints
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%.4000s", cmd, err, &complaints)
	}
	return output, err
}

// Output is [Command.Try] for a tool that must succeed.
func (c Command) Output(t testing.TB, name string, args ...string) []byte {
	t.Helper()
	output, err := c.Try(t, name, args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// Read returns the contents of a file that must be there.
func Read(t testing.TB, elem ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Write makes a file, and returns its path.
func Write(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
