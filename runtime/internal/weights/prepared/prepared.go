// Package prepared keeps prepared weights, which are a model's matrices as a device has repacked them, on disk for the next load.
//
// A file is named for its source's content and its layout, is read-only, and carries checksums. It is a cache: it gets
// its name only once it is whole, the least recently used go when the folder outgrows its budget, and any may be
// deleted at any time.
package prepared

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/sys/fileid"
	"github.com/crown/crown/internal/sys/mmap"
)

// Store is the prepared weights of one source. A failure of the store only costs time, so it is logged and not returned.
// It is for one goroutine at a time.
type Store struct {
	Dir    string
	Budget int64    // bytes for all sources' files together
	Source []string // a file, or all the shards of a split one
	Log    io.Writer

	stamp   string // of the source, when the store was made
	content string // its hash, once that has been needed
	mapped  []*File
}

// MinSize is the least size that is worth a file. Repacking less takes about as long as mapping it.
const MinSize = 32 << 20

// New returns the store for a source that has just been mapped. It returns nil if that is no file, or if another has
// taken its name since.
func New(s Store) *Store {
	var err error
	s.stamp, err = fileid.Stamp(s.Source...)
	if err != nil || len(s.Source) == 0 || !mmap.Current(s.Source) {
		return nil
	}
	return &s
}

// Content returns the hash of the source, or "" if it cannot be had or the source has changed. A nil Store has none.
func (s *Store) Content(ctx context.Context) string {
	if s == nil || s.hash(ctx) != nil {
		return ""
	}
	return s.content
}

// hash sets s.content, and fails if the source is no longer the one that the store was made for.
func (s *Store) hash(ctx context.Context) (err error) {
	if s.content == "" {
		if s.content, err = fileid.Hash(ctx, s.Dir, s.Source...); err != nil {
			return err
		}
	}
	return fileid.Unchanged(s.stamp, s.Source...)
}

func (s *Store) takes(size int) bool {
	return s != nil && size >= MinSize && int64(fileSize(size)) <= s.Budget
}

// Load maps the weights with this layout and size. If the store lacks them, it has fill write them to zeroed memory, and
// saves them for the next time. The caller ends their use with free. A nil Store keeps nothing.
func (s *Store) Load(ctx context.Context, layout string, size int, fill func([]byte) error) (data []byte, free func() error, err error) {
	if f := s.Open(ctx, layout, size); f != nil {
		return f.Data, f.Close, nil
	}
	data, err = mmap.Alloc(size)
	if err != nil {
		return nil, nil, fmt.Errorf("the weights need %d MiB: %w", size>>20, err)
	}
	if err := fill(data); err != nil {
		return nil, nil, errors.Join(err, mmap.Free(data))
	}
	s.Save(ctx, layout, data)
	return data, func() error { return mmap.Free(data) }, nil
}

// Open maps and verifies the weights with this layout and size, or returns nil. A nil Store has none.
func (s *Store) Open(ctx context.Context, layout string, size int) *File {
	if !s.takes(size) {
		return nil
	}
	path, err := s.path(ctx, layout)
	if err != nil {
		return nil
	}
	markUsed(path)
	f, err := openFile(path, size)
	if err == nil {
		s.mapped = append(s.mapped, f)
	} else if !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(s.Log, "rebuilding the prepared weights %s: %v\n", path, err)
		_ = os.Remove(path) // Windows renames nothing over a read-only file
	}
	return f
}

// Check returns an error if weights that Open gave have been damaged since. Call it after a pass, before its results are
// used. It usually costs one system call.
func (s *Store) Check() error {
	if s == nil {
		return nil
	}
	for _, f := range s.mapped {
		if err := f.check(); err != nil {
			return err
		}
	}
	return nil
}

// Save keeps weights for the next Open.
func (s *Store) Save(ctx context.Context, layout string, data []byte) {
	if !s.takes(len(data)) {
		return
	}
	_, _, err := s.Prepare(ctx, layout, len(data), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(s.Log, "the prepared weights were not saved, so the next load will repack them too: %v\n", err)
	}
}

// Prepare returns the path of the weights with this layout and size, which it has fill write if there are none. It is for
// weights that are never all in memory, so the caller verifies each block that it reads. The path is empty if there can be
// no file, and then the error says why, unless the weights are too small.
func (s *Store) Prepare(ctx context.Context, layout string, size int, fill func(io.Writer) error) (string, Checksums, error) {
	switch {
	case size < MinSize:
		return "", Checksums{}, nil
	case s == nil:
		return "", Checksums{}, errors.New("there is no folder for prepared weights: set CROWN_HOME")
	case !s.takes(size):
		return "", Checksums{}, fmt.Errorf("the prepared weights take %d MiB, and CROWN_IMAGE_CACHE allows %d", (fileSize(size)-1)>>20+1, s.Budget>>20)
	}
	path, err := s.path(ctx, layout)
	if err != nil {
		return "", Checksums{}, err
	}
	sums, err := readChecksums(path, size)
	if err != nil {
		_ = os.Remove(path)                                          // as in Open
		mmap.Interleaved(func() { err = s.write(path, size, fill) }) // the next load maps the pages that this leaves in memory
		if err == nil {
			sums, err = readChecksums(path, size)
		}
	}
	if err != nil {
		return "", Checksums{}, err
	}
	markUsed(path)
	return path, sums, nil
}

const suffix = ".image"

// format is part of every file's name. Change it with the form of the files.
const format = "CRC-32C of 4096 bytes"

func (s *Store) path(ctx context.Context, layout string) (string, error) {
	if err := os.MkdirAll(s.Dir, 0o777); err != nil { // which is better found out before hashing the source
		return "", err
	}
	if err := s.hash(ctx); err != nil {
		return "", err
	}
	return filepath.Join(s.Dir, fmt.Sprintf("%.16x%s", sha256.Sum256(fmt.Appendln(nil, format, s.content, layout)), suffix)), nil
}

func (s *Store) write(path string, size int, fill func(io.Writer) error) error {
	s.makeRoom(int64(fileSize(size)))
	err := atomicfile.Write(path, func(w io.Writer) error {
		summed := &summer{Checksums: checksumsOf(filepath.Base(path), nil), w: w}
		if err := fill(summed); err != nil {
			return err
		}
		if err := summed.finish(); err != nil {
			return err
		}
		return fileid.Unchanged(s.stamp, s.Source...)
	})
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		_ = os.Chmod(path, info.Mode()&^0o222) // some file systems have no permissions
	}
	return nil
}

// markUsed keeps a file's last use as its time, less a minute so that any write gives it another.
func markUsed(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)) // in a read-only folder nothing is evicted either
}

// makeRoom deletes the least recently used files until that many more bytes fit.
func (s *Store) makeRoom(bytes int64) {
	entries, _ := os.ReadDir(s.Dir) // what cannot be listed cannot be deleted
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(info.Name(), suffix) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, f := range files {
		if bytes+f.Size() <= s.Budget {
			bytes += f.Size()
		} else {
			_ = os.Remove(filepath.Join(s.Dir, f.Name())) // Windows keeps one that is mapped
		}
	}
}
