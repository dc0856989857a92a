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
func (c *Cache) take(s *state) {
	if len(c.states) == 0 {
		c.drop(c.saved.Front().Value.(*state))
	}
	*s = state{held: true, number: pop(&c.states)}
}

func (c *Cache) drop(s *state) {
	c.disk.Leave(s.entry)
	if s.saved != nil {
		c.saved.Remove(s.saved)
	}
	if s.held {
		c.states = append(c.states, s.number)
	}
	*s = state{}
}

func (c *Cache) copy(from state, to *state) {
	if !to.held {
		c.take(to)
	}
	c.copyState(from.number, to.number)
	to.length, to.reach = from.length, from.reach
}

// save makes a checkpoint that may be dropped, if there is a state for it.
func (c *Cache) save(from state, to *state) {
	if len(c.states)+c.saved.Len() > 0 {
		c.copy(from, to)
		to.saved = c.saved.PushBack(to)
	}
}

// rewinds reports whether a state serves as it is for the first n of its tokens.
func (c *Cache) rewinds(s state, n int) bool {
	return !s.held || n == s.length || !c.Recurrent && (s.reach <= c.RingPages*kernels.Page || n >= s.reach-c.Slack)
}
