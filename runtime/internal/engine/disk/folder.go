package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

const suffix, tempPrefix = ".kv", ".tmp-"

// ours matches the names of entries and of their temporary files. Nothing else is ever deleted.
var ours = regexp.MustCompile(`^([0-9a-f]{64}\.kv|\.tmp-\d+)$`)

// A folder keeps its files within a budget. A file's time of modification is that of its last use.
//
// Other processes write to it too, so what it knows is from its last scan, and it scans again each time that it has
// written a sixteenth of the budget.
type folder struct {
	dir    string
	budget int64

	size    int64
	oldest  []fs.FileInfo // first
	scanned bool
	written int64 // since then
	touched bool  // a file was found to have been, likewise
}

// open takes a folder inside the user's, whose own permissions and files are not ours to change.
func (f *folder) open(dir string, budget int64) (err error) {
	if f.dir, err = filepath.Abs(filepath.Join(dir, "prefixes")); err != nil {
		return err
	}
	f.budget = budget
	if err := os.MkdirAll(f.dir, 0o700); errors.Is(err, syscall.ENOSPC) { // which the first write logs
		return nil
	} else if err != nil {
		return err
	}
	info, err := os.Stat(f.dir)
	if err == nil && info.Mode().Perm()&0o077 != 0 {
		err = os.Chmod(f.dir, 0o700)
	}
	return err
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// lastUse distrusts a time that is yet to come, which would keep its file for good.
func lastUse(info fs.FileInfo) time.Time {
	if time.Until(info.ModTime()) > time.Minute {
		return time.Time{}
	}
	return info.ModTime()
}

// touch notes a use of a file, and reports whether it is there.
func (f *folder) touch(name string, used time.Time) bool {
	info, err := os.Lstat(f.path(name))
	if err == nil && lastUse(info).Before(used) {
		_ = os.Chtimes(f.path(name), time.Time{}, used) // in a read-only folder nothing is evicted either
	}
	return err == nil
}

// write writes nothing if there is room only at the cost of files that were used later. It does not sync: what a power
// cut leaves of a file fails its checksum.
func (f *folder) write(name string, data []byte, used time.Time) (written int, err error) {
	if !f.makeRoom(int64(len(data)), used) {
		return 0, nil
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return 0, err
	}
	temp, err := os.CreateTemp(f.dir, tempPrefix) // for its owner only
	if err != nil {
		return 0, err
	}
	_, err = temp.Write(data)
	if err = cmp.Or(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), f.path(name))
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // or a later scan does
		return 0, fmt.Errorf("cannot write to %s: %w", f.dir, cmp.Or(errors.Unwrap(err), err))
	}
	_ = os.Chtimes(f.path(name), time.Time{}, used) // it may have been evicted already
	f.size, f.written = f.size+int64(len(data)), f.written+int64(len(data))
	return len(data), nil
}

// scan also deletes what a killed writer has left. A younger temporary file may be a living one's.
func (f *folder) scan() {
	entries, _ := os.ReadDir(f.dir) // what cannot be listed cannot be deleted
	f.size, f.oldest, f.scanned, f.written, f.touched = 0, nil, true, 0, false
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !ours.MatchString(entry.Name()) {
			continue
		}
		if filepath.Ext(entry.Name()) == suffix {
			f.oldest = append(f.oldest, info)
		} else if time.Since(lastUse(info)) > 10*time.Minute && os.Remove(f.path(entry.Name())) == nil {
			continue
		}
		f.size += info.Size()
	}
	slices.SortFunc(f.oldest, func(a, b fs.FileInfo) int { return lastUse(a).Compare(lastUse(b)) })
}

// makeRoom deletes files that were last used before a time, the oldest first, and reports whether that many more bytes fit.
func (f *folder) makeRoom(bytes int64, used time.Time) bool {
	if bytes > f.budget {
		return false
	}
	if !f.scanned || f.written > f.budget/16 {
		f.scan()
	}
	if f.evict(bytes, used); f.size+bytes > f.budget && (f.written > 0 || f.touched) {
		f.scan()
		f.evict(bytes, used)
	}
	return f.size+bytes <= f.budget
}

func (f *folder) evict(bytes int64, used time.Time) {
	for ; f.size+bytes > f.budget && len(f.oldest) > 0 && lastUse(f.oldest[0]).Before(used); f.oldest = f.oldest[1:] {
		known := f.oldest[0]
		if now, err := os.Lstat(f.path(known.Name())); err == nil && !now.ModTime().Equal(known.ModTime()) {
			f.touched = true
		} else if err := os.Remove(f.path(known.Name())); err == nil || errors.Is(err, fs.ErrNotExist) {
			f.size -= known.Size()
		} else {
			f.touched = true // Windows keeps one that is being read
		}
	}
}

// settle makes up for what other processes have written since the last scan.
func (f *folder) settle() {
	if f.written > 0 {
		f.scan()
		f.evict(0, time.Now())
	}
}
