package image

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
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
	return New(Store{Dir: filepath.Join(f.dir, "images"), Budget: 2 * MinSize, Source: filepath.SplitList(source), Log: &f.log})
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

	// The size and time stay, so only the time of the last change can tell, once the file system's clock has ticked.
	info, _ := os.Stat(model)
	before, _ := identify(model)
	for now, tries := before, 0; now == before && tries < 300; tries++ {
		time.Sleep(10 * time.Millisecond)
		if err := os.Chtimes(f.source("model", "changed"), info.ModTime(), info.ModTime()); err != nil {
			t.Fatal(err)
		}
		now, _ = identify(model)
	}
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
	if err := os.Truncate(f.files("*.image")[0], MinSize-1); err != nil {
		t.Fatal(err)
	}
	f.want(model, "a", 0)
	f.save(model, "a", 2)
	f.want(model, "a", 2)
}

func TestTheLeastRecentlyUsedGoes(t *testing.T) {
	f := &fixture{T: t, dir: t.TempDir()}
	model := f.source("model", "weights")
	f.save(model, "a", 1)
	f.save(model, "b", 2)
	leftover, foreign := f.source("images/.tmp-x", ""), f.source("images/notes.txt", "")
	for _, name := range append(f.files("*.image"), leftover, foreign) {
		if err := os.Chtimes(name, time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	f.want(model, "a", 1)
	f.save(model, "c", 3)
	f.want(model, "a", 1)
	f.want(model, "b", 0)
	f.want(model, "c", 3)
	if len(f.files(".tmp-*")) != 0 || len(f.files("notes.txt")) != 1 {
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
