package engine

import (
	"cmp"
	"context"
	"time"
)

// A Flow is the requests that one caller makes together, such as an array of prompts. The engine is fair among flows:
// each takes one place in the queue, however many choices it has, and those wait for their turns one at a time.
type Flow struct {
	client *Client
	jobs   int // that have not been retired; the engine's lock guards it

	// The rest is the scheduler's.
	next    *job   // the one that waits for its first turn
	backlog []*job // those behind it, which the queue does not have yet
	running int
}

// A ticket is a choice's standing with the scheduler.
type ticket struct {
	flow   *Flow
	number int64 // in the order of joining the queue
	rank   int   // how many choices of its flow run ahead of it
	quota  int   // the tokens that it may put in the next pass
}

// precedence puts every flow's first choice before any flow's second, and among equals the older first.
func precedence(a, b *job) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.number, b.number))
}

// NewFlow returns a flow that has no requests yet.
func (c *Client) NewFlow() *Flow { return &Flow{client: c} }

// Submit is [Flow.Submit] for a request that is a flow by itself.
func (c *Client) Submit(ctx context.Context, r Request) (*Reply, error) {
	return c.NewFlow().Submit(ctx, r)
}

// Submit queues a request, whose slices and map must not change afterwards. The reply ends with the context.
func (f *Flow) Submit(ctx context.Context, r Request) (*Reply, error) {
	c, e := f.client, f.client.Engine
	r.Choices = cmp.Or(r.Choices, 1)
	if err := c.check(&r); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.err != nil:
		return nil, e.err
	case c.closed.Load():
		return nil, ErrClosed
	case f.jobs > 0: // it has its place
	case c.flows == c.Parallel+c.Queue:
		return nil, ErrBusy
	default:
		c.flows++
		e.allFlows++
	}
	reply := &Reply{news: make(chan struct{}, 1), open: r.Choices}
	reply.ctx, reply.cancel = context.WithCancelCause(ctx)
	for choice := range r.Choices {
		e.arrivals = append(e.arrivals, &job{Request: &r, ticket: ticket{flow: f}, reply: reply, choice: choice, arrived: time.Now()})
	}
	f.jobs += r.Choices
	e.jobs += r.Choices
	signal(e.wake)
	return reply, nil
}

// advance has a flow's next choice join the back of the queue, unless one is waiting there for its first turn.
func (e *Engine) advance(f *Flow) {
	if f.next != nil || len(f.backlog) == 0 {
		return
	}
	f.next, f.backlog = f.backlog[0], f.backlog[1:]
	e.tickets++
	f.next.number = e.tickets
	e.waiting = append(e.waiting, f.next)
	e.changed = true
}
