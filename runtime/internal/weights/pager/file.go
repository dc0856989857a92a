package pager

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/internal/weights/prepared"
)

// block is what a direct read's address, offset and length must be multiples of.
const block = prepared.Block

func wholeBlocks(n int) int { return (n + block - 1) / block * block }

// roomFor is how much memory a read of n bytes may fill, wherever they start.
func roomFor(n int) int { return wholeBlocks(n) + block }

// File is read past the system's page cache where that works. That spares a copy, and the memory that a second cache
// would take from others.
type File struct {
	// Verify, if it is set, is given the whole blocks of each read, and fails the read by returning an error.
	Verify func(offset int64, blocks []byte) error

	file    *os.File
	opened  fs.FileInfo // if it is watched
	failure atomic.Pointer[error]
}

// Open opens a file. If it is watched, reads fail once someone has written to it.
func Open(path string, watched bool) (*File, error) {
	f, err := openDirect(path)
	if err == nil && !readsBlocks(f) {
		err = errors.Join(errors.ErrUnsupported, f.Close())
	}
	if err != nil {
		if f, err = os.Open(path); err != nil {
			return nil, err
		}
	}
	file := &File{file: f}
	if watched {
		if file.opened, err = f.Stat(); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return file, nil
}

// readsBlocks finds the file systems that open a file for direct reads and then refuse them, or want larger blocks.
func readsBlocks(f *os.File) bool {
	room, err := mmap.Alloc(block)
	if err == nil {
		_, err = f.ReadAt(room, block)
	}
	return errors.Join(err, mmap.Free(room)) == nil
}

// Name returns the path that the file was opened by.
func (f *File) Name() string { return f.file.Name() }

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// Failure returns the error of the first read that failed, if one has.
func (f *File) Failure() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// read returns n bytes, which it has put somewhere in room. That starts on a block, and is as large as [roomFor] says.
func (f *File) read(room []byte, offset int64, n int) ([]byte, error) {
	skip := int(offset % block)
	start, blocks := offset-int64(skip), room[:wholeBlocks(skip+n)]
	got, err := f.file.ReadAt(blocks, start)
	if got >= skip+n { // the file's last block need not be whole
		err = nil
	}
	if err != nil || f.opened != nil {
		switch now, statErr := f.file.Stat(); {
		case statErr != nil:
			err = statErr
		case now.Size() < offset+int64(n) || errors.Is(err, io.EOF):
			err = errors.New("the file has been cut short")
		case f.opened != nil && !now.ModTime().Equal(f.opened.ModTime()):
			err = errors.New("the file has changed since the model was loaded")
		}
	}
	if err == nil && f.Verify != nil {
		err = f.Verify(start, blocks)
	}
	if err == nil {
		return room[skip:][:n], nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // a server's clients need not know its folders
		err = pathErr.Err
	}
	failure := fmt.Errorf("cannot read an expert at byte %d of %s: %w", offset, filepath.Base(f.file.Name()), err)
	f.failure.CompareAndSwap(nil, &failure)
	return nil, failure
}
