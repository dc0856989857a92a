package engine

import (
	"context"
	"iter"
	"sync"
)

// Reply is the events of one flow. They pile up here, so a slow reader never holds the engine back.
type Reply struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	news   chan struct{}

	mu     sync.Mutex
	events []Event
	open   int // choices that have not ended
}

// Events yields the choices' events as they come, until all have ended, or else an error. To stop early cancels them.
func (r *Reply) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		defer r.Cancel()
		for {
			failure := context.Cause(r.ctx) // read first, so that the events before it are told
			r.mu.Lock()
			events, open := r.events, r.open
			r.events = nil
			r.mu.Unlock()
			for _, e := range events {
				if !yield(e, nil) {
					return
				}
			}
			if open == 0 {
				return
			}
			if failure != nil {
				yield(Event{}, failure)
				return
			}
			select {
			case <-r.news:
			case <-r.ctx.Done():
			}
		}
	}
}

// Cancel frees the request's place and pages before the next pass.
func (r *Reply) Cancel() { r.cancel(nil) }

func (r *Reply) tell(e Event) {
	r.mu.Lock()
	r.events = append(r.events, e)
	if e.End != nil {
		r.open--
	}
	r.mu.Unlock()
	signal(r.news)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
