package kv

import (
	"container/list"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine/disk"
)

// A state holds a text's recurrent states and rings, or is a checkpoint of them. Its zero value is none.
type state struct {
	held   bool
	number int32
	length int // of the text
	reach  int // the greatest length that it has had, which tells what its rings have lost

	saved *list.Element // if it may be dropped
	entry *disk.Entry   // if it has been given to the disk
}

// take never fails, as there are two states for each sequence: its own and its mark.
func (p *Pool) take(s *state) {
	if len(p.states) == 0 {
		p.drop(p.saved.Front().Value.(*state))
	}
	*s = state{held: true, number: pop(&p.states)}
}

func (p *Pool) drop(s *state) {
	p.disk.Leave(s.entry)
	if s.saved != nil {
		p.saved.Remove(s.saved)
	}
	if s.held {
		p.states = append(p.states, s.number)
	}
	*s = state{}
}

func (p *Pool) copy(from state, to *state) {
	if !to.held {
		p.take(to)
	}
	p.copyState(from.number, to.number)
	to.length, to.reach = from.length, from.reach
}

// save makes a checkpoint that may be dropped, if there is a state for it.
func (p *Pool) save(from state, to *state) {
	if len(p.states)+p.saved.Len() > 0 {
		p.copy(from, to)
		to.saved = p.saved.PushBack(to)
	}
}

// rewinds reports whether a state serves as it is for the first n of its tokens.
func (p *Pool) rewinds(s state, n int) bool {
	return !s.held || n == s.length || !p.Recurrent && (s.reach <= p.RingPages*kernels.Page || n >= s.reach-p.Slack)
}
