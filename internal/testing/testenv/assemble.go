package testenv

import (
	"encoding/hex"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var encoding = regexp.MustCompile(`encoding: \[(.*)\]`)

// Assemble returns the bytes that llvm-mc makes of each instruction, for a target triple with these features.
func Assemble(t *testing.T, triple, features string, instructions []string) [][]byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, "llvm-mc"), "-triple="+triple, "-mattr="+features, "-show-encoding")
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(instructions, "\n")+"\n"), &complaints
	listing, err := cmd.Output()
	found := encoding.FindAllStringSubmatch(string(listing), -1)
	if err != nil || len(found) != len(instructions) {
		t.Fatalf("llvm-mc encoded %d of %d instructions: %v\n%.1000s", len(found), len(instructions), err, &complaints)
	}
	encoded, digits := make([][]byte, len(found)), strings.NewReplacer("0x", "", ",", "")
	for i, match := range found {
		if encoded[i], err = hex.DecodeString(digits.Replace(match[1])); err != nil {
			t.Fatalf("%s: %v", instructions[i], err)
		}
	}
	return encoded
}
