package fileid

import (
	"fmt"
	"os"
)

// Spare returns an error if writing to output would replace one of the inputs, under any of its names.
func Spare(output string, inputs ...string) error {
	out, _ := os.Stat(output) // an absent file is the same as no other
	for _, input := range inputs {
		if in, err := os.Stat(input); err == nil && in.Mode().IsRegular() && os.SameFile(in, out) {
			return fmt.Errorf("writing %s would replace the input %s: choose another name", output, input)
		}
	}
	return nil
}
