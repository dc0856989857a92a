package engine

import (
	"errors"
	"fmt"

	"github.com/crown/crown/runtime/internal/engine/kv"
)

// A caller that runs passes of its own keeps its sequences in the engine's cache. Each is promised a whole context of pages
// and two states, and takes them only as it grows. Requests have the rest, and wait while nothing is left.
// All of these methods are called with the engine locked.

// Reserve returns an empty sequence, and makes the promise for it. It leaves a context to the requests that are under way.
func (e *Engine) Reserve() (*kv.Sequence, error) {
	e.tidy()
	switch free := e.Sequences - e.reserved; {
	case e.Err() != nil:
		return nil, e.Err()
	case e.server != nil:
		return nil, errors.New("the model is in use: close its server first")
	case free == 0, free == 1 && len(e.running)+len(e.waiting) > 0:
		return nil, fmt.Errorf("all %d sequences are in use: close one, or open the model for more", e.Sequences)
	}
	e.reserved++
	for len(e.running) > e.mostRunning() {
		e.preempt()
	}
	e.Disk.Flush() // of the prefixes that the sequence may evict
	return e.cache.NewSequence(e.Context), nil
}

// Unreserve takes back the promise to a sequence, which must be empty.
func (e *Engine) Unreserve() {
	e.reserved--
	e.changed = true
	signal(e.wake)
}

// MakeRoom frees the pages that a sequence needs for more tokens, from the prefix cache or else from running requests.
func (e *Engine) MakeRoom(s *kv.Sequence, more int) {
	for !e.cache.Free(s.Lacks(len(s.Tokens) + more)) {
		e.preempt()
	}
}
