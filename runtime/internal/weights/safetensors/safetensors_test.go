package safetensors

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func file(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func tensor(name, dtype, shape string, begin, end uint64) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

func folder(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Both hold 1 and -2.5.
var (
	shardA = file(object(tensor("a", "BF16", "[2]", 0, 4)), "\x80\x3f\x20\xc0")
	shardB = file(object(`"__metadata__":{"format":"pt"}`, tensor("b", "F16", "[1,2]", 0, 4))+"  ", "\x00\x3c\x00\xc1")
)

const index = `{"weight_map":{"a":"a.safetensors","b":"b.safetensors"}}`

func checkValues(t *testing.T, dir string, names ...string) *Folder {
	t.Helper()
	f, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	for _, name := range names {
		got := make([]float32, 3)
		f.Tensors[name].Decode(got[:2], 0)
		f.Tensors[name].Release(0, 2)
		f.Tensors[name].Decode(got[2:], 1)
		if want := []float32{1, -2.5, -2.5}; !slices.Equal(got, want) {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	return f
}

func TestShards(t *testing.T) {
	dir := folder(t, map[string]string{indexName: "\ufeff" + index, "a.safetensors": shardA, "b.safetensors": shardB})
	if shape := checkValues(t, dir, "a", "b").Tensors["b"].Shape; !slices.Equal(shape, []int{1, 2}) {
		t.Errorf("shape %v", shape)
	}
	if paths, err := Files(dir); err != nil || len(paths) != 2 || paths[1] != filepath.Join(dir, "b.safetensors") {
		t.Errorf("Files = %v, %v", paths, err)
	}
}

func TestReadsTheReferenceWriter(t *testing.T) {
	const script = `import sys, numpy as np, safetensors.numpy as st
x = np.array([1, -2.5])
st.save_file({"f32": x.astype("f4"), "f16": x.astype("f2"), "mask": x > 0,
              "empty": np.zeros((0, 3), "f4"), "scalar": np.array(1, "f4")}, sys.argv[1])`
	dir := t.TempDir()
	python := testenv.Python(t, "safetensors.numpy")
	if out, err := exec.Command(python, "-c", script, filepath.Join(dir, singleName)).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	f := checkValues(t, dir, "f32", "f16")
	if err := f.Tensors["mask"].CheckFloat(); len(f.Tensors) != 5 || err == nil || !strings.Contains(err.Error(), `"BOOL"`) {
		t.Errorf("%d tensors; the mask gives %v", len(f.Tensors), err)
	}
}

var badFiles = []struct{ data, want string }{
	{"", "empty"},
	{"abc", "only 3 bytes"},
	{"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"},
	{"\n<!DOCTYPE html><html>", "HTML page"},
	{"GGUF\x03\x00\x00\x00\x00", "GGUF file"},
	{strings.Repeat("\xff", 16), "claims a header of 18446744073709551615"},
	{shardA[:20], "the header ends at byte"},
	{shardA[:len(shardA)-1], `"a" ends at data byte 4, but the file has 3`},
	{shardA + "x", "1 bytes follow"},
	{file("[]", ""), "not a JSON object"},
	{file(`{"a":`, ""), "not a JSON object"},
	{file(`{"a":null}`, ""), "no dtype"},
	{file(`{"a":{"dtype":"F32","shape":[],"data_offsets":[0]}}`, ""), "data_offsets"},
	{file(object(tensor("a", "F32", "[0]", 4, 0)), ""), "data_offsets"},
	{file(object(tensor("a", "F32", "[0,-1]", 0, 0)), ""), "dimension -1"},
	{file(object(tensor("a", "F32", "[4294967296,4294967296]", 0, 0)), ""), "dimension 4294967296"},
	{file(object(tensor("a", "F32", "[1e30]", 0, 0)), ""), `tensor "a"`},
	{file(object(tensor("a", "F32", "[2]", 0, 4)), "1234"), "needs 8 bytes"},
	{file(object(tensor("a", "F4", "[2]", 0, math.MaxUint64)), "1234"), "download is incomplete"},
	{file(object(tensor("a", "U8", "[1]", 0, 1), tensor("a", "U8", "[1]", 1, 2)), "12"), "listed twice"},
	{file(object(tensor("a", "U8", "[2]", 0, 2), tensor("b", "U8", "[1]", 1, 2)), "12"), `"b" starts at data byte 1`},
}

func TestBadFiles(t *testing.T) {
	for _, c := range badFiles {
		_, err := Open(folder(t, map[string]string{singleName: c.data}))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), singleName) {
			t.Errorf("%q: error %v, want the file's name and %q", c.data, err, c.want)
		}
	}
}

func TestBadFolders(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has no model.safetensors":         {},
		"PyTorch checkpoints":              {"pytorch_model.bin": ""},
		"but no " + indexName:              {"model-00001-of-00002.safetensors": shardA},
		`shard "b.safetensors" is missing`: {indexName: index, "a.safetensors": shardA},
		`lacks tensor "b"`:                 {indexName: index, "a.safetensors": shardA, "b.safetensors": file("{}", "")},
		"also in an earlier shard":         {indexName: index, "a.safetensors": shardA, "b.safetensors": shardA},
		"outside the folder":               {indexName: `{"weight_map":{"a":"../a.safetensors"}}`},
		"lists no tensors":                 {indexName: `{}`},
		"not a valid index":                {indexName: index[:20]},
		"Git LFS pointer":                  {indexName: "version https://git-lfs.github.com/spec/v1"},
	} {
		if _, err := Open(folder(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func ExampleOpen() {
	dir, _ := os.MkdirTemp("", "model")
	defer func() { _ = os.RemoveAll(dir) }()
	_ = os.WriteFile(filepath.Join(dir, "model.safetensors"), []byte(shardA), 0o600)

	f, err := Open(dir)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer func() { _ = f.Close() }()
	values := make([]float32, 2)
	f.Tensors["a"].Decode(values, 0)
	fmt.Println(f.Tensors["a"].DType, values)
	// Output: BF16 [1 -2.5]
}
