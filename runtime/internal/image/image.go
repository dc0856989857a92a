// Package image keeps repacked weights on disk, so that the next load maps them.
//
// An image is named for its source's content and its layout, and holds nothing but the bytes. It is a cache: it gets
// its name only once it is whole, the least recently used go when the folder outgrows its budget, and any may be
// deleted at any time.
package image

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

	"github.com/crown/crown/internal/atomicfile"
	"github.com/crown/crown/internal/mmap"
)

// Store is the images of one source. A failure of the store only costs time, so it is logged and not returned.
// It is for one goroutine at a time.
type Store struct {
	Dir    string
	Budget int64    // bytes for all sources' images together
	Source []string // a file, or all the shards of a split one
	Log    io.Writer

	identity string // of the source, when the store was made
	content  string // its SHA-256 in hex, once that has been needed
}

// MinSize is the least size that is worth an image. Repacking less takes about as long as mapping it.
const MinSize = 32 << 20

// New returns the store for a source that has just been opened, or nil if that is no file.
func New(s Store) *Store {
	var err error
	if s.identity, err = identifyAll(s.Source); err != nil || len(s.Source) == 0 {
		return nil
	}
	return &s
}

func (s *Store) takes(size int) bool { return s != nil && size >= MinSize && int64(size) <= s.Budget }

// Open maps the image with this layout and size, or returns nil. A nil Store has none.
func (s *Store) Open(ctx context.Context, layout string, size int) *mmap.File {
	if !s.takes(size) {
		return nil
	}
	path, err := s.path(ctx, layout)
	if err != nil {
		return nil
	}
	f, err := mmap.Open(path)
	if err != nil {
		return nil
	}
	if len(f.Data) != size {
		_ = f.Close() // it was only read
		return nil
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // in a read-only folder nothing is evicted either
	return f
}

// Save keeps an image for the next Open.
func (s *Store) Save(ctx context.Context, layout string, data []byte) {
	if !s.takes(len(data)) {
		return
	}
	path, err := s.path(ctx, layout)
	if err == nil {
		err = s.checkUnchanged()
	}
	if err == nil {
		s.makeRoom(int64(len(data)))
		err = atomicfile.WriteBytes(path, data)
	}
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(s.Log, "the repacked weights were not saved, so the next load will repack them too: %v\n", err)
	}
}

// Prepare returns the path of the image with this layout and size, which it has fill write if there is none. It is for weights
// that are never all in memory. The path is empty if there can be no image, and then the error says why, unless it is too small.
func (s *Store) Prepare(ctx context.Context, layout string, size int, fill func(io.Writer) error) (string, error) {
	switch {
	case size < MinSize:
		return "", nil
	case s == nil:
		return "", errors.New("there is no folder for a prepared image: set CROWN_HOME")
	case !s.takes(size):
		return "", fmt.Errorf("a prepared image takes %d MiB, and CROWN_IMAGE_CACHE allows %d", (size-1)>>20+1, s.Budget>>20)
	}
	path, err := s.path(ctx, layout)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && info.Size() == int64(size) {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // as in Open
		return path, nil
	}
	s.makeRoom(int64(size))
	err = atomicfile.Write(path, func(w io.Writer) error {
		if err := fill(w); err != nil {
			return err
		}
		return s.checkUnchanged()
	})
	if err != nil {
		return "", err
	}
	return path, nil
}

const imageSuffix, memoSuffix = ".image", ".source"

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

func (s *Store) path(ctx context.Context, layout string) (string, error) {
	if s.content == "" {
		if err := s.hash(ctx); err != nil {
			return "", err
		}
	}
	return filepath.Join(s.Dir, digest(s.content+"\n"+layout)+imageSuffix), nil
}

// makeRoom deletes the least recently used files until that many more bytes fit, and what a killed writer left behind.
func (s *Store) makeRoom(bytes int64) {
	entries, _ := os.ReadDir(s.Dir) // what cannot be listed cannot be deleted
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, f := range files {
		old := time.Since(f.ModTime()) > time.Hour
		switch name := f.Name(); {
		case strings.HasSuffix(name, imageSuffix) && bytes+f.Size() <= s.Budget:
			bytes += f.Size()
		case strings.HasSuffix(name, imageSuffix), old && strings.HasPrefix(name, ".tmp-"):
			_ = os.Remove(filepath.Join(s.Dir, name)) // Windows keeps one that is mapped
		}
	}
}
