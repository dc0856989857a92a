package gguf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/internal/testing/testenv"
)

func everyValue() Metadata {
	return Metadata{
		"general.architecture": "test", "u8": uint8(200), "i8": int8(-3), "u16": uint16(60000), "i16": int16(-300),
		"u32": uint32(4e9), "i32": int32(-7e8), "u64": uint64(math.MaxUint64), "i64": int64(-1 << 40),
		"f32": float32(0.1), "f64": 0.1, "bool": true, "text": "é\n",
		"u8s": []uint8{1, 2}, "i8s": []int8{-1}, "u16s": []uint16{1, 300}, "i16s": []int16{-300}, "u32s": []uint32{8, 8, 4},
		"i32s": []int32{-1, 2}, "u64s": []uint64{1, 1 << 63}, "i64s": []int64{-1}, "f32s": []float32{1.5}, "f64s": []float64{2.5},
		"bools": []bool{true, false}, "texts": []string{"a", "", "a", "▁b"},
	}
}

// tensorsOf returns a small matrix of random bytes in each type.
func tensorsOf(list ...Type) []Tensor {
	rng := rand.NewChaCha8([32]byte{})
	var tensors []Tensor
	for _, t := range list {
		weights, size := t.Block()
		data := make([]byte, 3*5*size)
		_, _ = rng.Read(data)
		tensors = append(tensors, Tensor{Name: "t." + t.String(), Type: t, Dims: []int{3 * weights, 5}, Data: data})
	}
	return tensors
}

func encode(t testing.TB, meta Metadata, tensors []Tensor) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := Write(&b, meta, tensors, nil); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func save(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantContents(t *testing.T, path string, meta Metadata, tensors []Tensor) {
	t.Helper()
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, tensor := range f.Tensors {
		mmap.Release(tensor.Data)
	}
	if diff := cmp.Diff(tensors, f.Tensors); diff != "" {
		t.Error(diff)
	}
	if err := errors.Join(f.Close(), f.Close()); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff(meta, f.Meta); diff != "" { // after Close, which metadata outlives
		t.Error(diff)
	}
}

func TestRoundTrip(t *testing.T) {
	tensors := tensorsOf(slices.Sorted(maps.Keys(types))...)
	for _, alignment := range []uint32{0, 1, 16, 64, 4096} {
		meta := everyValue()
		meta["empty"] = []int32{}
		if alignment != 0 {
			meta[alignmentKey] = alignment
		}
		data := encode(t, meta, tensors)
		if !bytes.Equal(data, encode(t, meta, tensors)) {
			t.Error("two writes differ")
		}
		wantContents(t, save(t, data), meta, tensors)
	}
}

func TestAgainstPython(t *testing.T) {
	python := testenv.Python(t, "gguf")
	for _, alignment := range []uint32{16, 64} {
		meta, tensors := everyValue(), tensorsOf(F32, Q4_0, F16, Q6_K, BF16, IQ4_XS)
		meta[alignmentKey] = alignment
		copied := filepath.Join(t.TempDir(), "copy.gguf")
		cmd := exec.Command(python, "testdata/rewrite.py", save(t, encode(t, meta, tensors)), copied)
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		wantContents(t, copied, meta, tensors)

		var sizes map[string][3]int
		if err := json.Unmarshal(out, &sizes); err != nil || len(sizes) < 30 {
			t.Fatalf("%d types: %v", len(sizes), err)
		}
		delete(sizes, "Q8_1") // the package counts two f32 fields where ggml's block has two f16
		for name, want := range sizes {
			id, _ := ParseType(strings.ToLower(name))
			weights, size := id.Block()
			if got := [3]int{int(id), weights, size}; got != want || id.String() != name {
				t.Errorf("%s: got %v %v, want %v", name, id, got, want)
			}
		}
	}
}

// raw lays out a header field by field. Strings get their length in front.
func raw(fields ...any) []byte {
	b := []byte(magic)
	for _, field := range fields {
		if n, ok := field.(int); ok {
			field = uint64(n)
		}
		b, _ = appendPayload(b, field)
	}
	return append(b, make([]byte, 128)...)
}

// badFiles maps a part of an error to a file that causes it.
func badFiles() map[string][]byte {
	const v3, huge = uint32(3), uint64(math.MaxUint64 - 7)
	key := func(fields ...any) []byte { return raw(append([]any{v3, 0, 1}, fields...)...) }
	tensor := func(fields ...any) []byte { return raw(append([]any{v3, 1, 0, "w"}, fields...)...) }
	one, two := uint32(1), uint32(2)
	files := map[string][]byte{}
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"is empty", nil},
		{"Git LFS pointer", []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")},
		{"HTML page", []byte("\ufeff\n<!DOCTYPE HTML><title>Sign in</title>")},
		{"safetensors", []byte("\x10\x00\x00\x00\x00\x00\x00\x00{\"a\":{}}")},
		{"before GGUF", []byte("tjgg\x03\x00\x00\x00")},
		{`starts with "PK"`, []byte("PK")},
		{"version 1 ", raw(one)},
		{"big-endian", raw(v3 << 24)},
		{"608 tensors", raw(v3, huge, 0)},
		{"608 keys", raw(v3, 0, huge)},
		{"key 0 claims 18,446,744,073,709,551,608 bytes", key(huge)},
		{"key k claims 18,446,744,073,709,551,608 bytes", key("k", valueString, huge)},
		{"608 strings", key("k", valueArray, valueString, huge)},
		{"2,305,843,009,213,693,952 elements", key("k", valueArray, valueUint64, 1<<61)},
		{"array of arrays", key("k", valueArray, valueArray, 1)},
		{`key "a\nb" has the unknown value type 13`, key("a\nb", uint32(13))},
		{"key k appears twice", raw(v3, 0, 2, "k", valueBool, true, "k", valueBool, true)},
		{"alignment is 0", key(alignmentKey, valueUint32, uint32(0))},
		{"alignment is 24", key(alignmentKey, valueUint32, uint32(24))},
		{"alignment has type string", key(alignmentKey, valueString, "32")},
		{"must end in -00001-of-00003.gguf", key("split.count", valueUint16, uint16(3))},
		{"5 dimensions", tensor(uint32(5))},
		{"impossible dimension 18,", tensor(one, huge, F32, 0)},
		{"impossible dimensions [4294967296 4294967296]", tensor(two, 1<<32, 1<<32, F32, 0)},
		{"tensor w has the unknown type 4;", tensor(one, 32, Type(4), 0)},
		{"unknown type 999; the known types are [F32 F16 Q4_0", tensor(one, 32, Type(999), 0)},
		{"rows of 33", tensor(one, 33, Q4_0, 0)},
		{"offset 8,", tensor(one, 1, F32, 8)},
		{"offset 18,", tensor(one, 8, F32, huge-24)},
		{"tensor w ends at byte 4,064, but the file has 185", tensor(one, 1000, F32, 0)},
		{"up to b take more bytes than the file has", raw(v3, 2, 0, "a", one, 24, F32, 0, "b", one, 24, F32, 0)},
		{"tensor w appears twice", raw(v3, 2, 0, "w", one, 1, F32, 0, "w", one, 1, F32, 32)},
	} {
		files[c.want] = c.data
	}
	return files
}

func TestBadFiles(t *testing.T) {
	for want, data := range badFiles() {
		path := save(t, data)
		_, err := Open(path)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, path+": ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
}

func TestEveryCutIsAnError(t *testing.T) {
	data := encode(t, everyValue(), []Tensor{{Name: "w", Type: F32, Dims: []int{8}, Data: make([]byte, 32)}})
	for n := len(magic); n < len(data); n++ {
		if _, _, err := parse(data[:n]); !strings.Contains(fmt.Sprint(err), "incomplete") {
			t.Fatalf("cut at %d of %d: %v", n, len(data), err)
		}
	}
}

func TestFalseStringCountAllocatesLittle(t *testing.T) {
	data := append(raw(uint32(3), 0, 1, "k", valueArray, valueString, 1<<20), bytes.Repeat([]byte{0xff}, 8<<20)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := parse(data)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > 1<<20 {
		t.Errorf("allocated %d bytes, error %v", used, err)
	}
}

func TestWriteErrors(t *testing.T) {
	w := Tensor{Name: "w", Type: F32, Dims: []int{2}, Data: make([]byte, 8)}
	for want, err := range map[string]error{
		"type int":       Write(io.Discard, Metadata{"k": 1}, nil, nil),
		"type <nil>":     Write(io.Discard, Metadata{"k": nil}, nil, nil),
		"appears twice":  Write(io.Discard, nil, []Tensor{w, w}, nil),
		"given 0 bytes":  Write(io.Discard, nil, []Tensor{w}, func(int, io.Writer) error { return nil }),
		"tensor w: full": Write(io.Discard, nil, []Tensor{w}, func(int, io.Writer) error { return errors.New("full") }),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAccessors(t *testing.T) {
	m := everyValue()
	for want, got := range map[string]string{
		"200 true":       fmt.Sprint(m.Int("u8")),
		"-300 true":      fmt.Sprint(m.Int("i16")),
		"0.1 true":       fmt.Sprint(m.Float("f64")),
		"true true":      fmt.Sprint(m.Bool("bool")),
		"[8 8 4] true":   fmt.Sprint(m.Ints("u32s")),
		"[2.5] true":     fmt.Sprint(m.Floats("f64s")),
		"[a  a ▁b] true": fmt.Sprint(m.Texts("texts")),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for i, got := range []string{fmt.Sprint(m.Int("u64")), fmt.Sprint(m.Int("f32")), fmt.Sprint(m.Int("absent")),
		fmt.Sprint(m.Float("absent")), fmt.Sprint(m.Text("u8")), fmt.Sprint(m.Ints("u64s")), fmt.Sprint(m.Ints("f32s")),
		fmt.Sprint(m.Ints("absent")), fmt.Sprint(m.Floats("i32s"))} {
		if !strings.HasSuffix(got, "false") {
			t.Errorf("case %d: got %s", i, got)
		}
	}
}
