package runtime

import (
	"fmt"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/graph"
)

// A share is the part of the KV cache for one sequence. It holds a [Sequence]'s text, or else replies'.
type share struct {
	layout   graph.Layout
	sequence *kv.Sequence
	engine   *engine.Lone
}

// resume returns a share's sequence, with whatever text it was left with.
func (m *Model) resume(s *share) *Sequence {
	if s.sequence == nil {
		m.disk.Flush() // of the pages that the share's engine has had
		s.sequence, s.engine = kv.NewPool(s.layout, m.copyState).NewSequence(m.Context()), nil
	}
	return &Sequence{model: m, share: s, cache: s.sequence}
}

// Sequence is one text's tokens in the model's KV cache. It is not safe for concurrent use.
type Sequence struct {
	model *Model
	share *share
	cache *kv.Sequence // nil once closed
	lost  []int32      // its last tokens, if the cache could not be cut back to them and must read them again
}

// NewSequence returns an empty sequence. It fails if [Options.Sequences] are open or replying already.
func (m *Model) NewSequence() (*Sequence, error) {
	select {
	case <-m.closed:
		return nil, errClosed
	default:
	}
	if m.pooling != arch.NoPooling {
		return nil, errEmbeds
	}
	select {
	case share := <-m.idle:
		s := m.resume(share)
		s.Truncate(0)
		return s, nil
	default:
		return nil, fmt.Errorf("all %d sequences are in use: close one, or open the model for more", cap(m.idle))
	}
}

// Len returns the number of tokens that the sequence holds.
func (s *Sequence) Len() int {
	if s.cache == nil {
		return 0
	}
	return len(s.cache.Tokens) + len(s.lost)
}

// Truncate forgets all but the first n tokens.
//
// Recurrent layers cannot forget, and a sliding window only its last few hundred tokens. Such a model goes back to where
// the sequence was last truncated, or else to its start, and the next [Model.Feed] reads the rest again. So to make a
// place cheap to return to, truncate the sequence to its own length there.
func (s *Sequence) Truncate(n int) {
	s.model.mu.Lock()
	defer s.model.mu.Unlock()
	if s.cache != nil {
		s.truncate(n)
	}
}

// truncate is called with the lock held.
func (s *Sequence) truncate(n int) {
	n = min(max(n, 0), s.Len())
	if tokens := s.cache.Tokens; n < len(tokens) {
		s.cache.Truncate(n)
		s.lost = append(s.lost[:0], tokens[len(s.cache.Tokens):n]...)
	}
	if s.lost = s.lost[:n-len(s.cache.Tokens)]; len(s.lost) == 0 {
		s.cache.Mark()
	}
}

// Close gives the sequence back to its model. A second call does nothing.
func (s *Sequence) Close() {
	if s.cache != nil {
		s.model.idle <- s.share
		s.cache = nil
	}
}
