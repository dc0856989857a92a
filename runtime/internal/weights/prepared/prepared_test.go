package prepared

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/sys/mmap"
)

type fixture struct {
	*testing.T
	dir string
	log strings.Builder
}

func (f *fixture) source(name, content string) string {
	path := filepath.Join(f.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		f.Fatal(err)
	}
	return path
}

// store has room for two images. A source of several shards is a list of paths.
func (f *fixture) store(source string) *Store {
	return New(Store{Dir: filepath.Join(f.dir, "images"), Budget: 2 * int64(fileSize(MinSize)), Source: filepath.SplitList(source), Log: &f.log})
}

func (f *fixture) save(source, layout string, fill byte) {
	f.store(source).Save(f.Context(), layout, bytes.Repeat([]byte{fill}, MinSize))
}

// want checks which image a source and layout open: the one filled with that byte, or with 0 none.
func (f *fixture) want(source, layout string, fill byte) {
	f.Helper()
	var got byte
	if image := f.store(source).Open(f.Context(), layout, MinSize); image != nil {
		got = image.Data[MinSize-1]
		_ = image.Close()
	}
	if got != fill {
		f.Errorf("%s in layout %s has image %d, want %d", filepath.Base(source), layout, got, fill)
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// writable returns the only file of weights, which must have been read-only.
func (f *fixture) writable() string {
	path := f.files("*.image")[0]
	info, err := os.Stat(path)
	f.must(err)
	if info.Mode()&0o222 != 0 {
		f.Errorf("the mode is %v", info.Mode())
	}
	f.must(os.Chmod(path, 0o666))
	return path
}

func (f *fixture) files(pattern string) []string {
	names, _ := filepath.Glob(filepath.Join(f.dir, "images", pattern))
	return names
}

func TestImagesFollowContentAndLayout(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	f.save(model, "a", 1)
	f.want(model, "a", 1)
	f.want(model, "b", 0)
	f.want(f.source("copy", "weights"), "a", 1)

	info, err := os.Stat(model)
	f.must(err)
	f.must(os.Chtimes(f.source("model", "changed"), info.ModTime(), info.ModTime()))
	f.want(model, "a", 0)
}

func TestImagesFollowEveryShard(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	first := f.source("first", "header")
	with := func(name, content string) string {
		return first + string(filepath.ListSeparator) + f.source(name, content)
	}
	f.save(with("second", "weights"), "a", 1)
	f.want(with("copy", "weights"), "a", 1)
	f.want(first, "a", 0)
	f.want(with("second", "other weights"), "a", 0)
	if f.store("") != nil {
		t.Error("a model in memory has a store")
	}
}

func TestACutImageIsMadeAgain(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	f.save(model, "a", 1)
	f.must(os.Truncate(f.writable(), MinSize))
	f.want(model, "a", 0)
	f.save(model, "a", 2)
	f.want(model, "a", 2)
}

func TestTheLeastRecentlyUsedGoes(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	f.save(model, "a", 1)
	f.save(model, "b", 2)
	foreign := f.source("images/notes.txt", "")
	for _, name := range append(f.files("*.image"), foreign) {
		if err := os.Chtimes(name, time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	f.want(model, "a", 1)
	f.save(model, "c", 3)
	f.want(model, "a", 1)
	f.want(model, "b", 0)
	f.want(model, "c", 3)
	if len(f.files("notes.txt")) != 1 {
		t.Errorf("the folder holds %v", f.files("*"))
	}
}

func TestFailuresAreLogged(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	stale := f.store(model)
	f.source("model", "other weights")
	stale.Save(t.Context(), "a", make([]byte, MinSize))
	if !strings.Contains(f.log.String(), "changed while it was being read") || len(f.files("*.image")) != 0 {
		t.Errorf("the log is %q, and the folder holds %v", f.log.String(), f.files("*"))
	}

	f = &fixture{T: t, dir: t.TempDir()}
	f.source("images", "a file in the folder's way")
	model = f.source("model", "weights")
	f.save(model, "a", 1)
	if f.want(model, "a", 0); !strings.Contains(f.log.String(), "were not saved") {
		t.Errorf("the log is %q", f.log.String())
	}
}

func TestEveryKindOfDamageIsFound(t *testing.T) {
	const size = MinSize + 100 // whose last block is padded
	weights := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(weights) // which never fails
	f := &fixture{T: t, dir: t.TempDir()}
	store := f.store(f.source("model", "weights"))
	store.Save(t.Context(), "b", weights)
	other, err := os.ReadFile(f.writable())
	f.must(err)
	f.must(os.Remove(f.files("*.image")[0]))
	store.Save(t.Context(), "a", weights)
	sound := store.Open(t.Context(), "a", size)
	if sound == nil || !bytes.Equal(sound.Data, weights) {
		t.Fatalf("sound weights did not open: %s", &f.log)
	}
	f.must(sound.Close())
	path := f.writable()
	saved, err := os.ReadFile(path)
	f.must(err)
	for name, damage := range map[string]func(file []byte){
		"the first bit":        func(file []byte) { file[0] ^= 1 },
		"the last weight":      func(file []byte) { file[size-1] ^= 1 },
		"the last checksum":    func(file []byte) { file[len(file)-1] ^= 1 },
		"zeros":                func(file []byte) { clear(file) },
		"another file's bytes": func(file []byte) { copy(file, other) },
	} {
		file := bytes.Clone(saved)
		damage(file)
		f.must(os.WriteFile(path, file, 0o666))
		if store.Open(t.Context(), "a", size) != nil || len(f.files("*.image")) != 0 {
			t.Errorf("%s: the file was taken or kept", name)
		}
	}
}

// The weights in hand are the old file's, and must not be saved under the new one's hash.
func TestASourceThatWasReplacedSinceItWasMappedHasNoStore(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	mapped, err := mmap.Open(model)
	f.must(err)
	defer func() { f.must(mapped.Close()) }()
	if f.store(model) == nil {
		t.Error("a mapped source has no store")
	}
	if err := errors.Join(os.Rename(model, model+".old"), os.Rename(f.source("new", "changed"), model)); err != nil {
		t.Skipf("this system holds on to a mapped file's name: %v", err)
	}
	if f.store(model) != nil {
		t.Error("the new file was taken for the mapped one")
	}
}
