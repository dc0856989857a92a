package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/testing/fuzzing"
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

// A shardFile is a shard whose name, keys and tensors need not agree.
type shardFile struct {
	number, count int // in its name
	meta          Metadata
	tensors       []Tensor
	cut           int // bytes lost from its end
}

var (
	shardKeys = []string{shardIndexKey, shardCountKey, shardTensorsKey}
	oddCounts = []any{nil, int32(-1), uint16(math.MaxUint16), int32(100_000), int64(math.MaxInt64), uint64(math.MaxUint64), "2", []uint16{2}}
)

// edit takes two choices from the script, or three for a key.
func (f *shardFile) edit(s *fuzzing.Script, pool []Tensor) {
	switch kind, n := s.Next(7), s.Next(8); kind {
	case 0:
		f.meta[fuzzing.Pick(s, shardKeys...)] = uint16(n)
	case 1:
		key := fuzzing.Pick(s, shardKeys...)
		if f.meta[key] = oddCounts[n]; f.meta[key] == nil {
			delete(f.meta, key)
		}
	case 2:
		f.number, f.meta[shardIndexKey] = n, int32(n-1)
	case 3:
		f.count, f.meta[shardCountKey] = n, uint16(n)
	case 4:
		if extra := pool[n%len(pool)]; !slices.ContainsFunc(f.tensors, func(t Tensor) bool { return t.Name == extra.Name }) {
			f.tensors = append(f.tensors, extra)
		}
	case 5:
		f.tensors = nil
	case 6:
		f.cut = 32 << n // at least the padding
	}
}

// A split model is refused in one line, or else it has the file that was named, its shards agree, and no tensor is there
// twice. The script gives the number of shards less two, the one to open, and then edits, each after its shard.
func FuzzShards(f *testing.F) {
	for _, edits := range [][]byte{
		{},                 // sound
		{1, 0, 2, 0},       // another number
		{1, 0, 4, 1},       // another count
		{1, 0, 5, 2},       // another total of tensors
		{0, 1, 4, 0},       // the largest number
		{0, 1, 3, 1},       // a count too large for a name
		{0, 1, 0, 1},       // no count
		{0, 2, 0},          // shard 0
		{0, 2, 4},          // shard 4 of 3
		{2, 3, 4},          // a shard of another split
		{1, 4, 0},          // a tensor in two shards
		{1, 4, 4},          // one too many
		{1, 5, 0},          // one too few
		{0, 5, 0, 1, 4, 0}, // one that has moved
		{2, 6, 1},          // a cut
	} {
		f.Add(append([]byte{1, 0}, edits...))
	}
	pool := tensorsOf(F32, F16, Q4_0, Q8_0, BF16)
	f.Fuzz(func(t *testing.T, edits []byte) {
		s := fuzzing.Script(edits[:min(len(edits), 64)])
		files := make([]*shardFile, 2+s.Next(3))
		for i := range files {
			meta := Metadata{shardIndexKey: uint16(i), shardCountKey: uint16(len(files)), shardTensorsKey: int32(len(files))}
			files[i] = &shardFile{number: i + 1, count: len(files), meta: meta, tensors: []Tensor{pool[i]}}
		}
		named, sound := fuzzing.Pick(&s, files...), len(s) == 0
		for len(s) > 0 {
			fuzzing.Pick(&s, files...).edit(&s, pool)
		}
		dir, onDisk := t.TempDir(), map[string]*shardFile{}
		pathOf := func(f *shardFile) string {
			return filepath.Join(dir, fmt.Sprintf("m-%05d-of-%05d.gguf", f.number, f.count))
		}
		for _, file := range append(files, named) { // of two with one name, the later stays
			data := encode(t, file.meta, file.tensors)
			must(t, os.WriteFile(pathOf(file), data[:max(0, len(data)-file.cut)], 0o666))
			onDisk[pathOf(file)] = file
		}

		var whole *File
		var err error
		fuzzing.Within(t, 1<<20, func() { whole, err = Open(pathOf(named)) })
		if fuzzing.OneLine(t, err); err != nil && !sound {
			return
		}
		must(t, err)
		defer func() { must(t, whole.Close()) }()
		paths, claim := whole.Paths(), named.meta.shard()
		if !slices.Contains(paths, pathOf(named)) || len(paths) != max(claim.count, 1) {
			t.Fatalf("%s, which is %v, gives %q", pathOf(named), claim, paths)
		}
		var want []Tensor
		names := map[string]bool{}
		for i, path := range paths {
			file := onDisk[path]
			if got := file.meta.shard(); len(paths) > 1 && got != (shard{i + 1, len(paths), len(whole.Tensors)}) {
				t.Errorf("file %d of %d, with %d tensors in all, is %v", i+1, len(paths), len(whole.Tensors), got)
			}
			for _, tensor := range file.tensors {
				want, names[tensor.Name] = append(want, tensor), true
			}
		}
		if diff := cmp.Diff(want, whole.Tensors); diff != "" || len(names) != len(want) {
			t.Errorf("%d tensors have %d names\n%s", len(want), len(names), diff)
		}
	})
}
