package gguf

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/crown/crown/internal/fuzzing"
)

// A file costs memory in proportion to its size, and what is read can be written and read back.
func FuzzParse(f *testing.F) {
	f.Add(encode(f, everyValue(), tensorsOf(F16, Q4_0)))
	for _, data := range badFiles() {
		f.Add(data)
	}
	f.Add(binary.LittleEndian.AppendUint32([]byte(magic), 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		var meta Metadata
		var tensors []Tensor
		var err error
		fuzzing.Within(t, 1<<20+64*len(data), func() { meta, tensors, err = parse(data) })
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		total := 0
		for _, tensor := range tensors {
			total += len(tensor.Data)
		}
		if total > len(data) {
			t.Fatalf("a file of %d bytes has tensors of %d", len(data), total)
		}
		if alignment, _ := meta.alignment(); alignment > 4096 {
			return // the copy would be mostly padding
		}
		first := encode(t, meta, tensors)
		if meta, tensors, err = parse(first); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(first, encode(t, meta, tensors)) {
			t.Error("the copy of a copy differs")
		}
	})
}
