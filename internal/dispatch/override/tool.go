package override

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// run returns what a tool prints. If the tool fails, the error is the start of its complaint, on one line.
func run(cmd *exec.Cmd, input []byte) ([]byte, error) {
	var out, complaint bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &out, &complaint
	err := cmd.Run()
	if err == nil {
		return out.Bytes(), nil
	}
	const most = 4
	var lines []string
	for line := range strings.Lines(out.String() + complaint.String()) {
		// Go's assembler prints a listing even of what it could not encode.
		listed := line[0] == '\t' || symbolLine.MatchString(line)
		if line = strings.Join(strings.Fields(line), " "); line != "" && !listed && len(lines) < most {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return nil, err
	}
	return nil, errors.New(strings.Join(lines, "; "))
}

// hash is a variant's, given its code.
func hash(code []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(code)) }
