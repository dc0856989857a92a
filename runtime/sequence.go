package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/kv"
	"github.com/crown/crown/runtime/internal/model"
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
		s.sequence, s.engine = kv.NewPool(s.layout, m.copySeat).NewSequence(m.Context()), nil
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
	if m.pooling != model.NoPooling {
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

// Input is the tokens that continue one sequence.
type Input struct {
	Sequence  *Sequence
	Tokens    []int32
	AllLogits bool // logits are wanted after every token, not only the last
}

// Feed appends each input's tokens to its sequence, in as few forward passes as the micro-batch allows.
//
// It calls logits with the scores of what may follow inputs[input].Tokens[token], in order. The row is valid only
// during that call, which must not use the model. With a nil logits, none are computed.
// If the context ends first or a pass fails, each sequence keeps the tokens of the passes before, as [Sequence.Len] tells.
func (m *Model) Feed(ctx context.Context, inputs []Input, logits func(input, token int, row []float32)) error {
	if logits == nil {
		return m.feed(ctx, inputs, false, nil)
	}
	return m.feed(ctx, inputs, false, func(at place, row int) { logits(at.input, at.token, m.device.Logits(row)) })
}

// A place is a token of an input.
type place struct{ input, token int }

// feed calls selected, with the lock held, for each row of logits that the device has made, or if greedy
// for the best of each.
func (m *Model) feed(ctx context.Context, inputs []Input, greedy bool, selected func(at place, row int)) error {
	if err := m.check(inputs); err != nil {
		return err
	}
	for _, in := range inputs {
		if err := in.Sequence.recover(ctx); err != nil {
			return err
		}
	}
	for next := (place{}); next.input < len(inputs); {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := m.pass(inputs, &next, greedy, selected); err != nil {
			return err
		}
	}
	return nil
}

// recover reads again the tokens that a truncation lost.
func (s *Sequence) recover(ctx context.Context) error {
	if len(s.lost) == 0 {
		return nil
	}
	lost, length := s.lost, s.Len()
	s.lost = nil
	err := s.model.feed(ctx, []Input{{Sequence: s, Tokens: lost}}, false, nil)
	s.lost = append(s.lost, lost[len(lost)-(length-s.Len()):]...) // a failed pass may have lost some again
	s.Truncate(length)
	return err
}

func (m *Model) check(inputs []Input) error {
	for i, in := range inputs {
		s := in.Sequence
		switch {
		case s == nil || s.cache == nil || s.model != m:
			return fmt.Errorf("input %d has no open sequence of this model", i)
		case slices.ContainsFunc(inputs[:i], func(other Input) bool { return other.Sequence == s }):
			return fmt.Errorf("input %d has the sequence of an earlier one", i)
		case len(in.Tokens) == 0:
			return errors.New("there are no tokens to read")
		case s.Len()+len(in.Tokens) > m.Context():
			return fmt.Errorf("the text has %d tokens, and the context holds %d", s.Len()+len(in.Tokens), m.Context())
		}
		if err := m.checkTokens(in.Tokens); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) checkTokens(tokens []int32) error {
	for _, id := range tokens {
		if id < 0 || int(id) >= m.vocab {
			return fmt.Errorf("there is no token %d: the model has 0 to %d", id, m.vocab-1)
		}
	}
	return nil
}

// pass runs one batch of the tokens from next on, and moves next past them.
func (m *Model) pass(inputs []Input, next *place, greedy bool, selected func(at place, row int)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.device == nil {
		return errClosed
	}
	b, members := &m.batch, inputs[next.input:]
	b.Reset()
	b.Greedy, m.wanted = greedy, m.wanted[:0]
	for next.input < len(inputs) && len(b.Tokens) < m.microBatch && len(b.Selected) < m.placement.Selected {
		in, first := inputs[next.input], next.token
		for next.token < len(in.Tokens) && len(b.Tokens)+next.token-first < m.microBatch && len(b.Selected) < m.placement.Selected {
			if selected != nil && (in.AllLogits || next.token == len(in.Tokens)-1) {
				b.Selected, m.wanted = append(b.Selected, int32(len(b.Tokens)+next.token-first)), append(m.wanted, *next)
			}
			next.token++
		}
		in.Sequence.cache.Append(b, in.Tokens[first:next.token])
		if next.token == len(in.Tokens) {
			*next = place{next.input + 1, 0}
		}
	}
	if err := m.device.Forward(b); err != nil {
		for i, run := range b.Runs {
			s := members[i].Sequence
			s.truncate(s.Len() - (run.To - run.From))
		}
		return err
	}
	for row, at := range m.wanted {
		selected(at, row)
	}
	return nil
}
