package gguf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
)

// Write writes a GGUF file, with the keys in sorted order and the tensors in the order given.
//
// It calls fill once for each tensor, in order, to write exactly the bytes that the type and dimensions of tensors[i]
// call for, so a model need never be in memory whole. With a nil fill it writes each tensor's Data.
// A general.alignment in meta is obeyed.
func Write(w io.Writer, meta Metadata, tensors []Tensor, fill func(i int, w io.Writer) error) error {
	if fill == nil {
		fill = func(i int, w io.Writer) error {
			_, err := w.Write(tensors[i].Data)
			return err
		}
	}
	alignment, err := meta.alignment()
	if err != nil {
		return err
	}
	header, sizes, err := encodeHeader(meta, tensors, alignment)
	if err != nil {
		return err
	}
	out := &counter{w: bufio.NewWriterSize(w, 1<<16)}
	_, _ = out.Write(header)
	out.pad(alignment)
	for i, t := range tensors {
		start := out.n
		if err := fill(i, out); err != nil {
			return fmt.Errorf("tensor %s: %w", printable(t.Name), err)
		}
		if got := out.n - start; got != sizes[i] {
			return fmt.Errorf("tensor %s was given %d bytes, but %v %v takes %d", printable(t.Name), got, t.Type, t.Dims, sizes[i])
		}
		out.pad(alignment)
	}
	return out.w.Flush()
}

// encodeHeader returns all that precedes the data section, and each tensor's size.
func encodeHeader(meta Metadata, tensors []Tensor, alignment int) (b []byte, sizes []int, err error) {
	le := binary.LittleEndian
	b = le.AppendUint32([]byte(magic), version)
	b = le.AppendUint64(b, uint64(len(tensors)))
	b = le.AppendUint64(b, uint64(len(meta)))
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if b, err = appendValue(appendString(b, key), meta[key]); err != nil {
			return nil, nil, fmt.Errorf("key %s: %w", printable(key), err)
		}
	}
	offset, seen := 0, map[string]bool{}
	for _, t := range tensors {
		size, err := t.size()
		if err != nil {
			return nil, nil, err
		}
		if seen[t.Name] {
			return nil, nil, fmt.Errorf("tensor %s appears twice", printable(t.Name))
		}
		seen[t.Name] = true
		b = le.AppendUint32(appendString(b, t.Name), uint32(len(t.Dims)))
		for _, d := range t.Dims {
			b = le.AppendUint64(b, uint64(d))
		}
		b = le.AppendUint32(b, uint32(t.Type))
		b = le.AppendUint64(b, uint64(offset))
		offset += size + padding(size, alignment)
		sizes = append(sizes, size)
	}
	return b, sizes, nil
}

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(b, uint64(len(s))), s...)
}

func appendValue(b []byte, value any) ([]byte, error) {
	le := binary.LittleEndian
	t := reflect.TypeOf(value)
	for id, element := range goTypes {
		switch t {
		case element:
			return appendPayload(le.AppendUint32(b, id), value)
		case reflect.SliceOf(element):
			b = le.AppendUint32(le.AppendUint32(b, valueArray), id)
			return appendPayload(le.AppendUint64(b, uint64(reflect.ValueOf(value).Len())), value)
		}
	}
	return nil, fmt.Errorf("GGUF cannot hold a value of type %T: use a sized number such as uint32, a bool, a string or a slice of those", value)
}

func appendPayload(b []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case string:
		return appendString(b, v), nil
	case []string:
		for _, s := range v {
			b = appendString(b, s)
		}
		return b, nil
	}
	return binary.Append(b, binary.LittleEndian, value)
}

// A counter knows how much has been written through it. Its buffer keeps the first error for the next write, or for Flush.
type counter struct {
	w *bufio.Writer
	n int
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += n
	return n, err
}

func (c *counter) pad(alignment int) { _, _ = c.Write(make([]byte, padding(c.n, alignment))) }
