package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
)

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
// A pass fails if its logits are not all finite.
func (m *Model) Feed(ctx context.Context, inputs []Input, logits func(input, token int, row []float32)) error {
	if err := m.check(inputs); err != nil {
		return err
	}
	for _, in := range inputs {
		if err := in.Sequence.reread(ctx); err != nil {
			return err
		}
	}
	for next := (place{}); next.input < len(inputs); {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := m.pass(inputs, &next, logits); err != nil {
			return err
		}
	}
	return nil
}

// reread prefills again the tokens that a truncation lost.
func (s *Sequence) reread(ctx context.Context) error {
	if len(s.lost) == 0 {
		return nil
	}
	lost, length := s.lost, s.Len()
	s.lost = nil
	err := s.model.Feed(ctx, []Input{{Sequence: s, Tokens: lost}}, nil)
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
		if err := m.engine.CheckTokens(in.Tokens...); err != nil {
			return err
		}
	}
	return nil
}

// A place is a token of an input.
type place struct{ input, token int }

// pass runs one batch of the tokens from next on, and moves next past them.
func (m *Model) pass(inputs []Input, next *place, logits func(input, token int, row []float32)) error {
	m.engine.Lock()
	defer m.engine.Unlock()
	b, members := &m.batch, inputs[next.input:]
	b.Reset()
	m.wanted = m.wanted[:0]
	for next.input < len(inputs) && len(b.Tokens) < m.microBatch && len(b.Selected) < m.placement.Selected {
		in, first := inputs[next.input], next.token
		for next.token < len(in.Tokens) && len(b.Tokens)+next.token-first < m.microBatch && len(b.Selected) < m.placement.Selected {
			if logits != nil && (in.AllLogits || next.token == len(in.Tokens)-1) {
				b.Selected, m.wanted = append(b.Selected, int32(len(b.Tokens)+next.token-first)), append(m.wanted, *next)
			}
			next.token++
		}
		m.engine.MakeRoom(in.Sequence.cache, next.token-first)
		in.Sequence.cache.Append(b, in.Tokens[first:next.token])
		if next.token == len(in.Tokens) {
			*next = place{next.input + 1, 0}
		}
	}
	var notFinite error
	err := m.forward(b, func(results engine.Results) {
		if !m.shortened {
			notFinite = checkFinite(b, results)
		}
		for row := 0; row < len(m.wanted) && notFinite == nil; row++ {
			logits(m.wanted[row].input, m.wanted[row].token, results.Logits(row))
		}
	})
	if err == nil && notFinite == nil {
		return nil
	}
	for i, run := range b.Runs {
		s := members[i].Sequence
		s.truncate(s.Len() - (run.To - run.From))
	}
	return cmp.Or(err, notFinite)
}

func checkFinite(b *graph.Batch, results engine.Results) error {
	for row, token := range b.Selected {
		if results.Best(row) < 0 {
			return graph.PassError{Err: graph.NotFiniteError{Position: int(b.Positions[token])}}
		}
	}
	return nil
}
