package testenv

import (
	"encoding/hex"
	"regexp"
	"strings"
	"testing"
)

var encoding = regexp.MustCompile(`encoding: \[(.*)\]`)

// Assemble returns the bytes that llvm-mc makes of each instruction, for a target triple with these features.
func Assemble(t *testing.T, triple, features string, instructions []string) [][]byte {
	t.Helper()
	llvm := Command{Input: strings.Join(instructions, "\n") + "\n"}
	found := encoding.FindAllStringSubmatch(string(llvm.Output(t, "llvm-mc", "-triple="+triple, "-mattr="+features, "-show-encoding")), -1)
	if len(found) != len(instructions) {
		t.Fatalf("llvm-mc encoded %d of %d instructions", len(found), len(instructions))
	}
	encoded, digits := make([][]byte, len(found)), strings.NewReplacer("0x", "", ",", "")
	for i, match := range found {
		var err error
		if encoded[i], err = hex.DecodeString(digits.Replace(match[1])); err != nil {
			t.Fatalf("%s: %v", instructions[i], err)
		}
	}
	return encoded
}
