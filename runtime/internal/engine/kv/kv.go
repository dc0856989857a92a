// Package kv shares the pages and states of a [graph.Layout] out among sequences. A device holds what is in them.
package kv

import (
	"container/list"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine/disk"
	"github.com/crown/crown/runtime/internal/graph"
)

// Pool is the pages and states that no sequence holds.
type Pool struct {
	graph.Layout
	copyState    func(from, to int32)
	free, states []int32     // the next to go is last
	saved        list.List   // of the checkpoints that may be dropped for their states, the oldest first
	disk         *disk.Store // may be nil
}

// NewPool returns a pool of a layout's pages and states. copyState is the device's, and is called between passes.
func NewPool(l graph.Layout, copyState func(from, to int32)) *Pool {
	p := &Pool{Layout: l, copyState: copyState, free: make([]int32, l.Pages), states: make([]int32, l.States)}
	for i := range p.free {
		p.free[i] = int32(l.Pages - 1 - i)
	}
	for i := range p.states {
		p.states[i] = int32(l.States - 1 - i)
	}
	return p
}

func pop(list *[]int32) (last int32) {
	*list, last = (*list)[:len(*list)-1], (*list)[len(*list)-1]
	return last
}

// Sequence is the tokens that one text has in the cache.
type Sequence struct {
	Tokens      []int32
	pool        *Pool
	pages, ring []int32 // for each page of its positions: where it lies in the pool, and in the state's ring
	own, mark   state   // the one that passes write, and a copy from [Sequence.Mark]
}

// NewSequence returns an empty sequence that grows to the given length without allocating.
func (p *Pool) NewSequence(length int) *Sequence {
	pages := graph.PagesFor(length)
	return &Sequence{Tokens: make([]int32, 0, length), pool: p, pages: make([]int32, 0, pages), ring: make([]int32, 0, pages)}
}

// Lacks is how many more pages the sequence needs to reach a length.
func (s *Sequence) Lacks(length int) int { return max(graph.PagesFor(length)-len(s.pages), 0) }

// Append adds tokens to the sequence, and to the batch as one run. The pool must have the pages.
func (s *Sequence) Append(b *graph.Batch, tokens []int32) {
	p, length := s.pool, len(s.Tokens)+len(tokens)
	if p.States > 0 && !s.own.held {
		if p.take(&s.own); p.Recurrent {
			p.copyState(graph.NoState, s.own.number)
		}
	}
	for len(s.pages) < graph.PagesFor(length) {
		s.pages = append(s.pages, pop(&p.free))
	}
	for p.RingPages > 0 && len(s.ring) < len(s.pages) {
		s.ring = append(s.ring, s.own.number*int32(p.RingPages)+int32(len(s.ring)%p.RingPages))
	}
	s.own.length, s.own.reach = length, max(s.own.reach, length)
	b.Runs = append(b.Runs, graph.Run{From: len(b.Tokens), To: len(b.Tokens) + len(tokens), Pages: s.pages, Ring: s.ring, State: s.own.number})
	for _, token := range tokens {
		position := int32(len(s.Tokens))
		slot := func(pages []int32) int32 { return pages[position/kernels.Page]*kernels.Page + position%kernels.Page }
		s.Tokens, b.Tokens, b.Positions = append(s.Tokens, token), append(b.Tokens, token), append(b.Positions, position)
		if b.Slots = append(b.Slots, slot(s.pages)); p.RingPages > 0 {
			b.RingSlots = append(b.RingSlots, slot(s.ring))
		}
	}
}

// Truncate keeps the first n tokens if its state can go back to there. If not, it goes back to its mark, or to the start.
func (s *Sequence) Truncate(n int) {
	p := s.pool
	if s.mark.length > n {
		p.drop(&s.mark)
	}
	if !p.rewinds(s.own, n) {
		if n = s.mark.length; n > 0 {
			p.copy(s.mark, &s.own)
		}
	}
	if s.own.length = n; n == 0 {
		p.drop(&s.own)
		s.ring = s.ring[:0]
	}
	s.cut(n)
}

// cut gives pages back last first, so they come out again in the order of memory.
func (s *Sequence) cut(n int) {
	s.Tokens = s.Tokens[:n]
	for len(s.pages) > graph.PagesFor(n) {
		s.pool.free = append(s.pool.free, pop(&s.pages))
	}
}

// Mark makes the present length one that [Sequence.Truncate] can go back to, in place of the last such.
func (s *Sequence) Mark() {
	if s.own.held && s.mark.length != s.own.length {
		s.pool.copy(s.own, &s.mark)
	}
}
