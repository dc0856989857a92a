// Package disk keeps the KV cache's prefixes in a folder, for later runs.
//
// Each page is a file, named by a hash of its tokens and of the name of the page before it, so texts that start alike
// share files and a text that grows only adds some. A checkpoint is one more file, named from its last page. There is no
// index and no lock: a file gets its name once it is whole, and is checked when it is read, so processes may share a folder
// and anyone may delete from it. A failure only costs time, so it is logged and not returned.
package disk

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/crown/crown/runtime/internal/graph"
)

// Config says what a store is for.
type Config struct {
	Dir    string
	Budget int64  // bytes for all models' entries together
	Key    []byte // all that the cache's contents depend on, but for the tokens, the salt and the layout
	Log    io.Writer
	Step   int // the most bytes for which the device is held at a time; 32 MiB by default

	graph.Layout
	Bytes    [graph.Areas]int           // of an element
	Transfer func(graph.Transfer) error // is the device's, made safe for concurrent use
}

// Stats counts what a store has done.
type Stats struct {
	Hits, Tokens  int64 // texts that have gained by it, and how much
	Read, Written int64 // bytes
	Failures      int64 // entries that were damaged, or could not be read or written
	Size          int64 // of the folder's entries, as of the last write
}

// Store is one model's view of a folder. It is safe for concurrent use.
type Store struct {
	config  Config
	folder  folder    // the writer's own, but for its paths
	buffers sync.Pool // each for a page's file

	// fetching is held from the check that an entry is still on the device to the end of its copy.
	fetching sync.Mutex
	rescued  int // bytes

	mu          sync.Mutex
	progress    sync.Cond
	queue       []task
	asked, done int64 // tasks
	closed      bool
	failing     bool // the last write has failed, and that was logged
	logger      *slog.Logger
	stats       Stats
}

// Open makes the folder if need be.
func Open(c Config) (*Store, error) {
	c.Step = cmp.Or(c.Step, 32<<20)
	s := &Store{config: c}
	s.progress.L = &s.mu
	if err := s.folder.open(c.Dir, c.Budget); err != nil {
		return nil, fmt.Errorf("the cache folder: %w; choose another --cache-dir", err)
	}
	return s, nil
}

// LogTo has a logger take the place of the config's writer, or with nil give it back. A nil Store ignores it.
func (s *Store) LogTo(logger *slog.Logger) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.logger = logger
	}
}

// warn is called with the lock held.
func (s *Store) warn(what string, err error) {
	if s.logger != nil {
		s.logger.Warn(what, "error", err)
	} else {
		fmt.Fprintf(cmp.Or(s.config.Log, io.Discard), "%s: %v\n", what, err)
	}
}

// Hit counts a text that has been spared reading so many tokens.
func (s *Store) Hit(tokens int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Hits++
	s.stats.Tokens += int64(tokens)
}

// Stats returns the counts so far.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

// Flush returns when all earlier calls of [Store.Save] have had their effect. A nil Store has had none.
func (s *Store) Flush() {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for last := s.asked; s.done < last; {
			s.progress.Wait()
		}
	}
}

// Close flushes the store, after which it saves nothing. It may be called again, or on a nil Store.
func (s *Store) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	first := !s.closed
	s.closed = true
	s.mu.Unlock()
	if s.Flush(); first {
		s.folder.settle()
	}
}
