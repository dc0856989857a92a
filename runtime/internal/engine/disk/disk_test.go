package disk

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a store on a device whose pages hold noise that their entries' IDs decide.
type rig struct {
	*Store
	log   strings.Builder
	lock  sync.Mutex // the device's
	pages map[int32][]byte
}

func newRig(t testing.TB, dir string, pageBytes, entries int) *rig {
	r := &rig{pages: map[int32][]byte{}}
	c := Config{Dir: dir, Budget: int64(entries * (headerBytes + pageBytes + 4)), Log: &r.log, Bytes: [graph.Areas]int{pageBytes}}
	c.Transfer = func(t graph.Transfer) error {
		r.lock.Lock()
		defer r.lock.Unlock()
		for i, page := range t.Indexes {
			if t.ToDevice {
				r.pages[page] = slices.Clone(t.Data[i])
			} else {
				copy(t.Data[i], r.pages[page])
			}
		}
		return nil
	}
	var err error
	r.Store, err = Open(c)
	must(t, err)
	t.Cleanup(r.Close)
	return r
}

func contents(e *Entry) []byte {
	data := make([]byte, e.header.Bytes)
	_, _ = rand.NewChaCha8(e.ID).Read(data)
	return data
}

// text returns the entries of a text, which is one token over and over.
func (r *rig) text(token int32, pages int) (all []*Entry) {
	for id := r.Root([32]byte{}); len(all) < pages; id = all[len(all)-1].ID {
		e := r.Page(id, [kernels.Page]int32(slices.Repeat([]int32{token}, kernels.Page)))
		e.At, all = token<<16+int32(len(all)), append(all, e)
	}
	return all
}

func (r *rig) save(text []*Entry) {
	r.lock.Lock()
	for _, e := range text {
		r.pages[e.At] = contents(e)
	}
	r.lock.Unlock()
	now := time.Now()
	for i, e := range text {
		r.Save(e, now.Add(-time.Duration(i)*time.Microsecond))
	}
	r.Flush()
}

// load returns how many pages come back. It wants those to be right, and the others untouched.
func (r *rig) load(t testing.TB, text []*Entry) int {
	t.Helper()
	clear(r.pages)
	n := r.Load(text, nil)
	for i, e := range text {
		if got := r.pages[e.At]; i < n && !bytes.Equal(got, contents(e)) || i >= n && got != nil {
			t.Errorf("page %d is wrong, after %d were loaded", i, n)
		}
	}
	return n
}

func (r *rig) files(pattern string) []string {
	names, _ := filepath.Glob(r.folder.path(pattern))
	return names
}

func TestDamageToAnyByteIsAMissAndALogLineAndHeals(t *testing.T) {
	r := newRig(t, t.TempDir(), 24, 10)
	text := r.text(7, 3)
	r.save(text)
	path := r.folder.path(text[1].name())
	sound, err := os.ReadFile(path)
	must(t, err)
	other, err := os.ReadFile(r.folder.path(text[2].name()))
	must(t, err)
	cases := [][]byte{{}, sound[:headerBytes], sound[:len(sound)-1], append(slices.Clone(sound), 0), make([]byte, len(sound)), other, nil}
	for i := range sound {
		cases = append(cases, slices.Clone(sound))
		cases[len(cases)-1][i] ^= 1 << (i % 8)
	}
	for i, damaged := range cases {
		if r.log.Reset(); damaged == nil {
			must(t, os.Remove(path))
			must(t, os.Mkdir(path, 0o700))
		} else {
			must(t, os.WriteFile(path, damaged, 0o600))
		}
		if n := r.load(t, text); n != 1 || strings.Count(r.log.String(), "\n") != 1 || !strings.Contains(r.log.String(), path+" is damaged") {
			t.Fatalf("case %d: %d pages were loaded, with the log %q", i, n, &r.log)
		}
		if r.save(text); r.load(t, text) != 3 {
			t.Fatalf("case %d has not healed", i)
		}
	}
}

func TestTheLeastRecentlyUsedGoAndTheirEndsFirst(t *testing.T) {
	r := newRig(t, t.TempDir(), 100, 10)
	foreign := r.folder.path("notes.kv")
	must(t, os.WriteFile(foreign, make([]byte, 9000), 0o600))
	a, b, c, long := r.text(1, 4), r.text(2, 4), r.text(3, 5), r.text(4, 30)
	have := func(want ...int) {
		t.Helper()
		if got := []int{r.load(t, a), r.load(t, b), r.load(t, c), r.load(t, long)}; !slices.Equal(got, want) || len(r.files("*")) != 11 {
			t.Errorf("the texts have %v pages in %d files, want %v", got, len(r.files("*")), want)
		}
	}
	for _, text := range [][]*Entry{a, b, a, c} {
		r.save(text)
	}
	if have(4, 1, 5, 0); r.Stats().Written != int64(13*a[0].size()) || r.Stats().Size != r.config.Budget {
		t.Errorf("13 entries of %d bytes were new: %+v", a[0].size(), r.Stats())
	}
	r.save(long)
	have(0, 0, 0, 10)

	for _, path := range r.files("????????????*") { // the clock has been put back
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	}
	r.save(a)
	if _, err := os.Stat(foreign); err != nil || r.load(t, a) != 4 || r.log.Len() > 0 {
		t.Errorf("%v, with %d pages of a new text and the log %q", err, r.load(t, a), &r.log)
	}
}

func TestOnlyTheOwnerMayRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such permissions")
	}
	fresh, open := filepath.Join(t.TempDir(), "new"), filepath.Join(t.TempDir(), "prefixes")
	must(t, os.Mkdir(open, 0o755))
	for dir, ours := range map[string]string{fresh: fresh, filepath.Dir(open): open} {
		r := newRig(t, dir, 8, 10)
		if dir == fresh { // a user may clear it at any time
			must(t, os.RemoveAll(dir))
		}
		r.save(r.text(1, 2))
		must(t, filepath.Walk(ours, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().Perm() != map[bool]fs.FileMode{true: 0o700, false: 0o600}[info.IsDir()] {
				t.Errorf("%s is %v", path, info.Mode())
			}
			return err
		}))
		if len(r.files("*")) != 2 {
			t.Errorf("%s has %v", dir, r.files("*"))
		}
	}
}

func TestAnEntryThatLeavesTheDeviceIsRescued(t *testing.T) {
	r := newRig(t, t.TempDir(), 64, 10)
	text := r.text(1, 3)
	r.asked++ // as if the writer were busy
	for _, e := range text {
		r.pages[e.At] = contents(e)
		r.Save(e, time.Now())
	}
	for i, e := range slices.Backward(text[1:]) {
		r.Leave(e)
		if clear(r.pages[e.At]); i == 1 {
			r.rescued += maxRescued
		}
	}
	r.asked--
	if r.write(); !r.Has(text[0]) || r.Has(text[1]) || r.load(t, text[2:]) != 1 || r.rescued != maxRescued {
		t.Errorf("want just the second page lost, for lack of memory: %v", r.files("*"))
	}
}

func TestStoresShareAFolder(t *testing.T) {
	dir := t.TempDir()
	var group sync.WaitGroup
	for seed := range uint64(3) {
		r, random, loaded := newRig(t, dir, 2000, 40), rand.New(rand.NewPCG(seed, 0)), 0
		group.Go(func() {
			for range 150 {
				text := r.text(random.Int32N(12), 1+random.IntN(8))
				loaded += r.load(t, text)
				r.save(text)
			}
			if r.Close(); loaded == 0 || r.log.Len() > 0 {
				t.Errorf("%d pages were loaded, with the log %q", loaded, &r.log)
			}
		})
	}
	group.Wait()
	if n := len(newRig(t, dir, 1, 1).files("*")); n > 40+3*3 || n < 20 { // each may write a sixteenth before it looks again
		t.Errorf("there are %d files, for a budget of 40", n)
	}
}
