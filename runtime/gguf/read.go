package gguf

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"reflect"
)

// The least room that an entry of the header takes, which bounds how many a file can hold.
const (
	minStringBytes = 8
	minPairBytes   = minStringBytes + 4 + 1
	minTensorBytes = minStringBytes + 4 + 4 + 8
)

// parse reads a whole file. The tensors' Data point into data; everything else is copied.
func parse(data []byte) (Metadata, []Tensor, error) {
	if err := checkMagic(data); err != nil {
		return nil, nil, err
	}
	r := &reader{data: data, pos: len(magic), what: "the header"}
	r.version()
	tensorCount := r.count(minTensorBytes, "tensors")
	meta := r.metadata(r.count(minPairBytes, "keys"))
	if r.err != nil {
		return nil, nil, r.err
	}
	alignment, err := meta.alignment()
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %s", err, corrupt)
	}
	tensors, offsets := r.tensorTable(tensorCount)
	if r.err != nil {
		return nil, nil, r.err
	}
	start, total := r.pos+padding(r.pos, alignment), 0
	for i := range tensors {
		if tensors[i].Data, err = locate(data, tensors[i], start, offsets[i], alignment); err != nil {
			return nil, nil, err
		}
		// Each tensor is copied when it is loaded, so a small file whose tensors shared their bytes could fill any memory.
		if total += len(tensors[i].Data); total > len(data)-start {
			return nil, nil, fmt.Errorf("the tensors up to %s take more bytes than the file has, so some overlap: %s",
				printable(tensors[i].Name), corrupt)
		}
	}
	return meta, tensors, nil
}

// locate returns the bytes of a tensor that lies at offset within the data section, which begins at start.
func locate(data []byte, t Tensor, start int, offset uint64, alignment int) ([]byte, error) {
	size, err := t.size()
	if err != nil {
		return nil, err
	}
	if offset > maxSize || padding(int(offset), alignment) != 0 {
		return nil, fmt.Errorf("tensor %s has the offset %s, which is out of range or no multiple of %d: %s",
			printable(t.Name), grouped(offset), alignment, corrupt)
	}
	from := start + int(offset)
	to := from + size
	if to > len(data) {
		return nil, fmt.Errorf("tensor %s ends at byte %s, but the file has %s: the download is incomplete",
			printable(t.Name), grouped(uint64(to)), grouped(uint64(len(data))))
	}
	return data[from:to:to], nil
}

// A reader walks the header. After the first error it yields zeros, so callers check once at the end.
type reader struct {
	data []byte
	pos  int
	what string // the entry being read, for errors
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

func (r *reader) bytes(n int) []byte {
	if n > len(r.data)-r.pos {
		r.fail("the file ends at byte %s, inside %s: the download is incomplete", grouped(uint64(len(r.data))), r.what)
	}
	if r.err != nil {
		return nil
	}
	r.pos += n
	return r.data[r.pos-n : r.pos]
}

func (r *reader) uint32() uint32 {
	if b := r.bytes(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (r *reader) uint64() uint64 {
	if b := r.bytes(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// count reads a number of items that take at least size bytes each, and refuses more than the file can hold.
func (r *reader) count(size int, items string) int {
	n := r.uint64()
	if left := len(r.data) - r.pos; n > uint64(left/size) {
		r.fail("%s claims %s %s, but only %s bytes follow: the file is corrupt or the download is incomplete",
			r.what, grouped(n), items, grouped(uint64(left)))
		return 0
	}
	return int(n)
}

func (r *reader) stringBytes() []byte { return r.bytes(r.count(1, "bytes of text")) }

func (r *reader) version() {
	switch v := r.uint32(); {
	case v == 2 || v == version:
	case bits.ReverseBytes32(v) == 2 || bits.ReverseBytes32(v) == version:
		r.fail("the file is big-endian, which is not supported: use a little-endian build of the model")
	default:
		r.fail("GGUF version %d is not supported, only 2 and 3: convert the model again", v)
	}
}

func (r *reader) metadata(count int) Metadata {
	meta := Metadata{}
	for i := 0; i < count && r.err == nil; i++ {
		r.what = fmt.Sprintf("the name of key %d", i)
		key := string(r.stringBytes())
		r.what = "key " + printable(key)
		if _, seen := meta[key]; seen {
			r.fail("%s appears twice: %s", r.what, corrupt)
		}
		meta[key] = r.value()
	}
	return meta
}

func (r *reader) value() any {
	id := r.uint32()
	isArray := id == valueArray
	if isArray {
		id = r.uint32()
	}
	t, known := goTypes[id]
	switch {
	case id == valueArray:
		r.fail("%s is an array of arrays, which is not supported: remove the key", r.what)
	case !known:
		r.fail("%s has the unknown value type %d: %s", r.what, id, corrupt)
	case id == valueString && isArray:
		return r.strings()
	case id == valueString:
		return string(r.stringBytes())
	case isArray:
		return r.numbers(t, r.count(int(t.Size()), "elements")).Interface()
	default:
		return r.numbers(t, 1).Index(0).Interface()
	}
	return nil
}

// numbers reads a slice of n values of a fixed-size type.
func (r *reader) numbers(t reflect.Type, n int) reflect.Value {
	slice := reflect.MakeSlice(reflect.SliceOf(t), n, n)
	if _, err := binary.Decode(r.bytes(n*int(t.Size())), binary.LittleEndian, slice.Interface()); err != nil {
		r.fail("%s: %w", r.what, err)
	}
	return slice
}

// strings walks the array before it allocates, so that a false count costs nothing and a vocabulary is one copy.
func (r *reader) strings() []string {
	n := r.count(minStringBytes, "strings")
	start := r.pos
	for i := 0; i < n && r.err == nil; i++ {
		r.stringBytes()
	}
	if r.err != nil {
		return nil
	}
	all := string(r.data[start:r.pos])
	r.pos = start
	texts := make([]string, n)
	for i := range texts {
		length := len(r.stringBytes())
		texts[i] = all[r.pos-start-length : r.pos-start]
	}
	return texts
}

func (r *reader) tensorTable(count int) (tensors []Tensor, offsets []uint64) {
	seen := map[string]bool{}
	for i := 0; i < count && r.err == nil; i++ {
		r.what = fmt.Sprintf("the name of tensor %d", i)
		name := string(r.stringBytes())
		r.what = "tensor " + printable(name)
		if seen[name] {
			r.fail("%s appears twice: %s", r.what, corrupt)
		}
		seen[name] = true
		dims := r.dims()
		tensors = append(tensors, Tensor{Name: name, Dims: dims, Type: Type(r.uint32())})
		offsets = append(offsets, r.uint64())
	}
	return tensors, offsets
}

func (r *reader) dims() []int {
	n := r.uint32()
	if n > maxDims {
		r.fail("%s has %d dimensions, but the format allows %d: %s", r.what, n, maxDims, corrupt)
		return nil
	}
	if n == 0 {
		return []int{1} // a scalar
	}
	dims := make([]int, n)
	for i := range dims {
		d := r.uint64()
		if d > maxSize {
			r.fail("%s has the impossible dimension %s: %s", r.what, grouped(d), corrupt)
		}
		dims[i] = int(d)
	}
	return dims
}
