package gguf

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/internal/testing/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeShard(t *testing.T, path string, s shard, tensors ...Tensor) {
	meta := Metadata{shardIndexKey: uint16(s.number - 1), shardCountKey: uint16(s.count), shardTensorsKey: int32(s.tensors)}
	must(t, os.WriteFile(path, encode(t, meta, tensors), 0o666))
}

// writeShards gives each tensor a file.
func writeShards(t *testing.T, tensors []Tensor) (paths []string) {
	dir := t.TempDir()
	for i, tensor := range tensors {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("100%%-%05d-of-%05d.gguf", i+1, len(tensors))))
		writeShard(t, paths[i], shard{i + 1, len(tensors), len(tensors)}, tensor)
	}
	return paths
}

func TestShardsOfLlamaGGUFSplit(t *testing.T) {
	tool := testenv.Tool(t, "llama-gguf-split")
	meta, tensors := everyValue(), tensorsOf(F32, Q4_0, F16, Q6_K, BF16)
	source := save(t, encode(t, meta, tensors))
	for count, flags := range map[int][]string{3: nil, 4: {"--no-tensor-first-split"}} {
		dir := t.TempDir()
		args := slices.Concat([]string{"--split-max-tensors", "2"}, flags, []string{source, filepath.Join(dir, "m")})
		if log, err := exec.Command(tool, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, log)
		}
		paths, _ := filepath.Glob(filepath.Join(dir, "*"))
		if len(paths) != count {
			t.Fatalf("the shards are %v, want %d", paths, count)
		}
		for _, path := range paths {
			wantContents(t, path, meta, tensors)
		}
		f, err := Open(paths[1])
		must(t, err)
		if f.Path != paths[0] || !slices.Equal(f.Paths(), paths) {
			t.Errorf("the paths are %s and %v", f.Path, f.Paths())
		}
		must(t, f.Close())

		merged := filepath.Join(dir, "merged.gguf") // which keeps the keys, with a count of 0
		must(t, exec.Command(tool, "--merge", paths[0], merged).Run())
		f, err = Open(merged)
		must(t, err)
		if len(f.Tensors) != len(tensors) {
			t.Errorf("the merged file has %d tensors", len(f.Tensors))
		}
		must(t, f.Close())
	}
}

func TestALinkLeadsToTheShards(t *testing.T) {
	tensors, link := tensorsOf(F32, F16), filepath.Join(t.TempDir(), "current.gguf")
	if err := os.Symlink(writeShards(t, tensors)[1], link); err != nil {
		t.Skip(err)
	}
	wantContents(t, link, Metadata{}, tensors)
}

func TestBadShards(t *testing.T) {
	tensors := tensorsOf(F32, F16, Q4_0)
	for want, damage := range map[string]func(second string){
		"00002-of-00003.gguf is missing":                func(p string) { must(t, os.Remove(p)) },
		"00002-of-00003.gguf: tensor t.F16 ends at":     func(p string) { must(t, os.Truncate(p, 170)) },
		"00002-of-00003.gguf: the file is empty":        func(p string) { must(t, os.Truncate(p, 0)) },
		"00002-of-00003.gguf is shard 3 of 3":           func(p string) { writeShard(t, p, shard{3, 3, 3}, tensors[1]) },
		"00002-of-00003.gguf is shard 2 of 4":           func(p string) { writeShard(t, p, shard{2, 4, 3}, tensors[1]) },
		"00002-of-00003.gguf is shard 2 of 3 of a mode": func(p string) { writeShard(t, p, shard{2, 3, 9}, tensors[1]) },
		"00002-of-00003.gguf is a model that is not":    func(p string) { writeShard(t, p, shard{}, tensors[1]) },
		"00002-of-00003.gguf: tensor t.F32 is also in":  func(p string) { writeShard(t, p, shard{2, 3, 3}, tensors[0]) },
		"hold 2 tensors, but the model has 3":           func(p string) { writeShard(t, p, shard{2, 3, 3}) },
	} {
		paths := writeShards(t, tensors)
		damage(paths[1])
		for _, path := range []string{paths[0], paths[2]} {
			if _, err := Open(path); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprint(err), "\n") {
				t.Errorf("got %v, want one line with %q", err, want)
			}
		}
	}
	for _, name := range []string{"renamed.gguf", "m-00001-of-00003.gguf", "m-00002-of-00002.gguf"} {
		path := filepath.Join(t.TempDir(), name)
		writeShard(t, path, shard{2, 3, 3})
		if _, err := Open(path); !strings.Contains(fmt.Sprint(err), name+": this is shard 2 of 3") {
			t.Errorf("%s gave %v", name, err)
		}
	}

	// A sound set beside it must not be loaded in its place.
	for _, number := range []int{0, 4} {
		path := filepath.Join(filepath.Dir(writeShards(t, tensors)[0]), fmt.Sprintf("100%%-%05d-of-00003.gguf", number))
		meta := Metadata{shardIndexKey: int32(number - 1), shardCountKey: uint16(3), shardTensorsKey: int32(3)}
		must(t, os.WriteFile(path, encode(t, meta, nil), 0o666))
		if _, err := Open(path); !strings.Contains(fmt.Sprint(err), fmt.Sprintf("claims to be shard %d of 3", number)) {
			t.Errorf("shard %d of 3 gave %v", number, err)
		}
	}
}

// resident returns the kilobytes of a mapped file that are in this process's memory, or -1 if it is not mapped.
func resident(t *testing.T, path string) (kB int) {
	maps, err := os.ReadFile("/proc/self/smaps")
	must(t, err)
	_, entry, mapped := strings.Cut(string(maps), path+"\n")
	if !mapped {
		return -1
	}
	_, entry, _ = strings.Cut(entry, "Rss:")
	_, err = fmt.Sscan(entry, &kB)
	must(t, err)
	return kB
}

func TestReleaseAndCloseReachEveryShard(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists resident pages")
	}
	data := make([]byte, 1<<20)
	paths := writeShards(t, []Tensor{{"a", I8, []int{len(data)}, data}, {"b", I8, []int{len(data)}, data}})
	f, err := Open(paths[0])
	must(t, err)
	for i, tensor := range f.Tensors {
		if !slices.Equal(tensor.Data, data) || resident(t, paths[i]) < 1024 {
			t.Fatalf("%s was not read", tensor.Name)
		}
		if mmap.Release(tensor.Data); resident(t, paths[i]) > 128 {
			t.Errorf("%d kB of %s stay", resident(t, paths[i]), tensor.Name)
		}
	}
	must(t, f.Close())
	if resident(t, paths[0]) >= 0 || resident(t, paths[1]) >= 0 {
		t.Error("Close left a shard mapped")
	}
	must(t, os.Remove(paths[1]))
	if _, err := Open(paths[0]); err == nil || resident(t, paths[0]) >= 0 {
		t.Errorf("an Open that gave %v left a shard mapped", err)
	}
}
