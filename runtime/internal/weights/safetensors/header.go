package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/crown/crown/runtime/internal/weights/sniff"
)

// A file is a little-endian uint64, that many bytes of JSON, and then the data, which the tensors cover with no gap
// and no overlap.

// maxHeader is the format's own limit.
const maxHeader = 100_000_000

// elementBytes sizes the common types. A tensor of any other type keeps its bytes, unchecked against its shape.
var elementBytes = map[string]int{
	"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F8_E5M2": 1,
	"U16": 2, "I16": 2, "F16": 2, "BF16": 2,
	"U32": 4, "I32": 4, "F32": 4,
	"U64": 8, "I64": 8, "F64": 8,
}

type entry struct {
	name    string
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets []uint64 `json:"data_offsets"`
}

// parse returns a file's tensors in the order of their data.
func parse(file []byte) ([]Tensor, error) {
	header, data, err := split(file)
	if err != nil {
		return nil, err
	}
	entries, err := decodeHeader(header)
	if err != nil {
		return nil, fmt.Errorf("the header is damaged (%w): download the file again", err)
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.Offsets[1], b.Offsets[1]))
	})
	var tensors []Tensor
	var next uint64
	for _, e := range entries {
		begin, end := e.Offsets[0], e.Offsets[1]
		if begin != next {
			return nil, fmt.Errorf("tensor %q starts at data byte %d, but the one before ends at %d: the file is damaged", e.name, begin, next)
		}
		if end > uint64(len(data)) {
			return nil, fmt.Errorf("tensor %q ends at data byte %d, but the file has %d: the download is incomplete", e.name, end, len(data))
		}
		tensors = append(tensors, Tensor{Name: e.name, DType: e.DType, Shape: e.Shape, Data: data[begin:end:end]})
		next = end
	}
	if extra := uint64(len(data)) - next; extra != 0 {
		return nil, fmt.Errorf("%d bytes follow the last tensor: the file is damaged", extra)
	}
	return tensors, nil
}

func split(file []byte) (header, data []byte, err error) {
	if err := sniff.Check(file); err != nil {
		return nil, nil, err
	}
	if len(file) < 8 {
		return nil, nil, fmt.Errorf("the file has only %d bytes: the download is incomplete", len(file))
	}
	size, rest := binary.LittleEndian.Uint64(file), file[8:]
	switch {
	case size > maxHeader && bytes.HasPrefix(file, []byte("GGUF")):
		return nil, nil, errors.New("this is a GGUF file: give it the extension .gguf and pass the file, not its folder")
	case size > maxHeader:
		return nil, nil, fmt.Errorf("not a safetensors file: it claims a header of %d bytes, and the limit is %d", size, maxHeader)
	case size > uint64(len(rest)):
		return nil, nil, fmt.Errorf("the header ends at byte %d, but the file has %d: the download is incomplete", 8+size, len(file))
	}
	return rest[:size], rest[size:], nil
}

// decodeHeader reads the object one key at a time, since decoding into a map would hide a repeated name.
func decodeHeader(header []byte) ([]entry, error) {
	d := json.NewDecoder(bytes.NewReader(header))
	if open, err := d.Token(); err != nil || open != json.Delim('{') || !json.Valid(header) {
		return nil, errors.New("it is not a JSON object")
	}
	var entries []entry
	seen := map[string]bool{}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return nil, err
		}
		e := entry{name: fmt.Sprint(key)}
		if seen[e.name] {
			return nil, fmt.Errorf("tensor %q is listed twice", e.name)
		}
		seen[e.name] = true
		if e.name == "__metadata__" {
			err = d.Decode(new(json.RawMessage))
		} else if err = d.Decode(&e); err == nil {
			err = e.check()
			entries = append(entries, e)
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", e.name, err)
		}
	}
	return entries, nil
}

func (e entry) check() error {
	if e.DType == "" || e.Shape == nil {
		return errors.New("it has no dtype or no shape")
	}
	if len(e.Offsets) != 2 || e.Offsets[0] > e.Offsets[1] {
		return errors.New("its data_offsets are not a start and an end")
	}
	element, known := elementBytes[e.DType]
	size := uint64(element)
	for _, n := range e.Shape {
		var carry uint64
		if carry, size = bits.Mul64(size, uint64(n)); n < 0 || carry != 0 {
			return fmt.Errorf("the dimension %d is impossible", n)
		}
	}
	if have := e.Offsets[1] - e.Offsets[0]; known && have != size {
		return fmt.Errorf("its shape needs %d bytes, but its offsets span %d", size, have)
	}
	return nil
}
