package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
)

// readers work at once, since one alone leaves a solid-state disk mostly idle.
const readers = 4

// Has reports whether an entry has a file, sound or not.
func (s *Store) Has(e *Entry) bool {
	_, err := os.Lstat(s.folder.path(e.name()))
	return err == nil
}

// Batch is how many of some entries to move at once, which is at least the first.
func (s *Store) Batch(entries []*Entry) int {
	bytes := 0
	for i, e := range entries {
		if bytes += e.size(); bytes > s.config.Step {
			return max(i, 1)
		}
	}
	return len(entries)
}

// Load copies entries to their places on the device, up to the first that it cannot, and returns how many.
//
// What has damaged one file has often damaged those that were written with it. So that they are all written again, damage
// deletes the entries after it, and then those that are to follow.
func (s *Store) Load(entries, following []*Entry) (n int) {
	files, failures := make([][]byte, len(entries)), make([]error, len(entries))
	var group sync.WaitGroup
	for first := range min(readers, len(entries)) {
		group.Go(func() {
			for i := first; i < len(entries); i += readers {
				files[i] = s.buffer(entries[i])
				failures[i] = s.read(entries[i], files[i])
			}
		})
	}
	group.Wait()
	bytes, failure := 0, error(nil)
	for ; n < len(entries); n++ {
		if failure = failures[n]; failure != nil {
			break
		}
		bytes += len(files[n])
	}
	if errors.As(failure, new(damage)) {
		for _, e := range append(entries[n:len(entries):len(entries)], following...) {
			_ = os.Remove(s.folder.path(e.name())) // or else it is a miss again
		}
	}
	if err := s.transfer(entries[:n], files, true); err != nil {
		n, failure = 0, err
	}
	for i, e := range entries {
		s.recycle(e, files[i])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Read += int64(bytes); failure != nil && !errors.Is(failure, fs.ErrNotExist) { // it has just been evicted
		s.stats.Failures++
		s.warn("a cached prefix is not used, and its tokens are read again", failure)
	}
	return n
}

type damage struct{ error }

func (s *Store) read(e *Entry, file []byte) error {
	path := s.folder.path(e.name())
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() != int64(len(file)) { // opening a pipe would block
		return damage{fmt.Errorf("%s is damaged: it is not a file of %d bytes", path, len(file))}
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it is only read
	if _, err = io.ReadFull(f, file); err == nil {
		err = e.check(file)
	}
	if err != nil {
		return damage{fmt.Errorf("%s is damaged: %w", path, err)}
	}
	return nil
}
