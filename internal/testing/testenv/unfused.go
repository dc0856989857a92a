package testenv

import (
	"bytes"
	"os/exec"
	"regexp"
	"testing"
)

var fusedInstruction = regexp.MustCompile(`.*\bFN?M(ADD|SUB)[SD]\b.*`)

// CheckUnfused fails if the package under test rounds differently on arm64 than on amd64. The arm64 compiler fuses
// a*b + c wherever the language lets it, so its listing shows any product that lacks an explicit conversion.
func CheckUnfused(t *testing.T) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, "go"), "build", "-gcflags=-S", ".")
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	listing, err := cmd.CombinedOutput()
	if err != nil || !bytes.Contains(listing, []byte("FMUL")) {
		t.Fatalf("no arm64 listing with a product in it: %v\n%.2000s", err, listing)
	}
	for _, line := range fusedInstruction.FindAll(listing, -1) {
		t.Errorf("fused: %s", line)
	}
}
