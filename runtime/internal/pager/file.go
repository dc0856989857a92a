package pager

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/crown/crown/internal/mmap"
)

// block is what a direct read's address, offset and length must be multiples of.
const block = 4096

func wholeBlocks(n int) int { return (n + block - 1) / block * block }

// roomFor is how much memory a read of n bytes may fill, wherever they start.
func roomFor(n int) int { return wholeBlocks(n) + block }

// File is read past the system's page cache where that works. That spares a copy, and the memory that a second cache
// would take from others.
type File struct {
	file   *os.File
	opened fs.FileInfo // if it is watched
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

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }

// read returns n bytes, which it has put somewhere in room. That starts on a block, and is as large as [roomFor] says.
func (f *File) read(room []byte, offset int64, n int) ([]byte, error) {
	skip := int(offset % block)
	got, err := f.file.ReadAt(room[:wholeBlocks(skip+n)], offset-int64(skip))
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
	if err == nil {
		return room[skip:][:n], nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // a server's clients need not know its folders
		err = pathErr.Err
	}
	return nil, fmt.Errorf("cannot read an expert at byte %d of %s: %w", offset, filepath.Base(f.file.Name()), err)
}
