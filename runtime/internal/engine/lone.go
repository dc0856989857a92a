package engine

import (
	"context"
	"iter"
)

// Lone is an engine for one request at a time, which works in its caller's goroutine and only when asked for an event.
type Lone struct{ e *Engine }

// NewLone returns one with an empty cache. It never calls the model's Return.
func NewLone(m Model) *Lone { return &Lone{build(m, Options{})} }

// Events is [Engine.Submit] and [Reply.Events] together. None comes after the context has ended.
func (l *Lone) Events(ctx context.Context, r Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		reply, err := l.e.Submit(ctx, r)
		if err != nil {
			yield(Event{Token: NoToken}, err)
			return
		}
		defer l.e.tidy()
		defer reply.Cancel()
		for len(reply.events) > 0 || reply.open > 0 {
			switch {
			case reply.ctx.Err() != nil:
				yield(Event{Token: NoToken}, context.Cause(reply.ctx))
				return
			case len(reply.events) > 0:
				event := reply.events[0]
				if reply.events = reply.events[1:]; !yield(event, nil) {
					return
				}
			case l.e.tidy():
				l.e.work()
			}
		}
	}
}
