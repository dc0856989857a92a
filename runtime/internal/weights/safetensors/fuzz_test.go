package safetensors

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/fuzzing"
)

// The tensors of a file that parses cover its data exactly, and each one of floats has all of its elements.
func FuzzParse(f *testing.F) {
	for _, c := range badFiles {
		f.Add(c.data, []byte(nil))
	}
	f.Add(shardA, []byte{3, 2, 4, 7})
	f.Add(shardB, []byte(nil))
	words := strings.Fields("dtype shape data_offsets __metadata__ a b F32 F16 BF16 U8 I64 F4")
	f.Fuzz(func(t *testing.T, text string, edits []byte) {
		if header, data, err := split([]byte(text)); err == nil {
			text = file((*fuzzing.Script)(&edits).EditJSON(string(header), words), string(data))
		}
		var tensors []Tensor
		var err error
		fuzzing.Within(t, 1<<20+256*len(text), func() { tensors, err = parse([]byte(text)) })
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		var covered []byte
		for _, x := range tensors {
			if covered = append(covered, x.Data...); x.CheckFloat() != nil {
				continue
			}
			n := 1
			for _, d := range x.Shape {
				n *= d
			}
			if n < 0 || n > len(text) || n*elementBytes[x.DType] != len(x.Data) {
				t.Fatalf("%s %v has %d bytes", x.DType, x.Shape, len(x.Data))
			}
			x.Decode(make([]float32, n), 0)
		}
		if _, data, _ := split([]byte(text)); string(covered) != string(data) {
			t.Errorf("the tensors hold %q, and the file %q", covered, data)
		}
	})
}

// An index is refused in one line, or else it names only files of its folder.
func FuzzIndex(f *testing.F) {
	for _, text := range []string{index, `{"weight_map":{"a":"../a"}}`, `{"weight_map":{"a":"a\n\u0000"}}`, `{"weight_map":{"a":"."}}`} {
		f.Add(text, []byte(nil))
	}
	dir := folder(f, map[string]string{"a.safetensors": shardA, "b.safetensors": shardB})
	words := strings.Fields("weight_map a b a.safetensors ./a.safetensors a.safetensors/b b.safetensors " + indexName)
	f.Fuzz(func(t *testing.T, text string, edits []byte) {
		text = (*fuzzing.Script)(&edits).EditJSON(text, words)
		if err := os.WriteFile(filepath.Join(dir, indexName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths, _ := Files(dir)
		for _, path := range paths {
			if path != dir && !strings.HasPrefix(path, dir+string(filepath.Separator)) {
				t.Fatalf("%s leads to %q", text, path)
			}
		}
		opened, err := Open(dir)
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		if n := len(opened.Tensors); opened.Close() != nil || n != len(paths) {
			t.Errorf("%s gives %d tensors, and each of %q has one", text, n, paths)
		}
	})
}
