package prepared

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/crown/crown/internal/sys/fileid"
	"github.com/crown/crown/internal/sys/mmap"
)

// A File is prepared weights that are mapped, and have passed their checksums.
type File struct {
	Data []byte

	mapping  *mmap.File
	handle   *os.File // of the mapped file, whatever becomes of its name
	size     int
	modified int64 // the file's time when it last passed
	err      error // is for good, since a damaged pass may have written to the KV cache
}

// openFile maps a file that holds size bytes of weights, and verifies it.
func openFile(path string, size int) (_ *File, err error) {
	f := &File{size: size, mapping: new(mmap.File), modified: -1}
	if f.handle, err = os.Open(path); err != nil {
		return nil, err
	}
	mapping, err := mmap.Open(path)
	if err == nil {
		f.mapping = mapping
		mapping.Preload()
		err = f.verify()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	f.Data = mapping.Data[:size]
	return f, nil
}

// verify reads the file only if its time has changed. Another load changes that too, so it takes the checksums to tell.
func (f *File) verify() error {
	status, err := fileid.StatusOf(f.handle)
	switch want := fileSize(f.size); {
	case err != nil:
		return err
	case status.Size != int64(want) || len(f.mapping.Data) != want:
		return fmt.Errorf("the file has %d bytes, not %d", status.Size, want)
	case status.Modified == f.modified:
		return nil
	}
	if status.Settled() { // or else a write may be under way, and the next call looks again
		f.modified = status.Modified
	}
	end := blocks(f.size) * Block
	return checksumsOf(filepath.Base(f.handle.Name()), f.mapping.Data[end:]).verifyAll(f.mapping.Data[:end])
}

// check returns an error if the weights have been damaged since they were mapped.
func (f *File) check() error {
	if f.Data == nil || f.err != nil {
		return f.err
	}
	if err := f.verify(); err != nil {
		f.err = fmt.Errorf("the prepared weights %s were damaged while they were in use (%w): start again, which rebuilds them", f.handle.Name(), err)
	}
	return f.err
}

// Close unmaps the file.
func (f *File) Close() error {
	f.Data = nil
	return errors.Join(f.mapping.Close(), f.handle.Close())
}

// readChecksums reads only the end of a file that holds size bytes of weights.
func readChecksums(path string, size int) (Checksums, error) {
	f, err := os.Open(path)
	if err != nil {
		return Checksums{}, err
	}
	defer func() { _ = f.Close() }() // it is only read
	sums := make([]byte, blocks(size)*sumBytes)
	_, err = f.ReadAt(sums, int64(blocks(size)*Block))
	return checksumsOf(filepath.Base(path), sums), err
}
