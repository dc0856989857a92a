package gguf

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/crown/crown/runtime/internal/weights/sniff"
)

const corrupt = "the file is corrupt; download or convert it again"

// checkMagic says what a file is when it is not GGUF.
func checkMagic(data []byte) error {
	if bytes.HasPrefix(data, []byte(magic)) {
		return nil
	}
	if err := sniff.Check(data); err != nil {
		return err
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) > 9 && string(data[4:10]) == "\x00\x00\x00\x00{\"": // the upper half of a length, and then JSON
		return errors.New("the file is in the safetensors format, not GGUF: name the folder that holds it and its config.json")
	case starts("lmgg"), starts("fmgg"), starts("tjgg"):
		return errors.New("the file is in the GGML format that came before GGUF: use a GGUF build of the model")
	}
	return fmt.Errorf("not a GGUF file: it starts with %q instead of %q", data[:min(len(data), 8)], magic)
}

// printable makes a name from a file safe for a one-line message.
func printable(name string) string {
	const limit = 80
	if len(name) > limit {
		return strconv.Quote(name[:limit]) + "..."
	}
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

// grouped prints a number with commas between its thousands.
func grouped(n uint64) string {
	if n < 1000 {
		return strconv.FormatUint(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
