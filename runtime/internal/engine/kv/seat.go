package kv

import (
	"container/list"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine/disk"
)

// A seat holds a text's recurrent states and rings, or is a checkpoint of them. Its zero value is none.
type seat struct {
	held   bool
	number int32
	length int // of the text
	reach  int // the greatest length that it has had, which tells what its rings have lost

	saved *list.Element // if it may be dropped
	entry *disk.Entry   // if it has been given to the disk
}

// take never fails, as there are two seats for each sequence: its own and its mark.
func (p *Pool) take(s *seat) {
	if len(p.seats) == 0 {
		p.drop(p.saved.Front().Value.(*seat))
	}
	*s = seat{held: true, number: pop(&p.seats)}
}

func (p *Pool) drop(s *seat) {
	p.disk.Leave(s.entry)
	if s.saved != nil {
		p.saved.Remove(s.saved)
	}
	if s.held {
		p.seats = append(p.seats, s.number)
	}
	*s = seat{}
}

func (p *Pool) copy(from seat, to *seat) {
	if !to.held {
		p.take(to)
	}
	p.copySeat(from.number, to.number)
	to.length, to.reach = from.length, from.reach
}

// save makes a checkpoint that may be dropped, if there is a seat for it.
func (p *Pool) save(from seat, to *seat) {
	if len(p.seats)+p.saved.Len() > 0 {
		p.copy(from, to)
		to.saved = p.saved.PushBack(to)
	}
}

// rewinds reports whether a seat serves as it is for the first n of its tokens.
func (p *Pool) rewinds(s seat, n int) bool {
	return !s.held || n == s.length || !p.Recurrent && (s.reach <= p.RingPages*kernels.Page || n >= s.reach-p.Slack)
}
