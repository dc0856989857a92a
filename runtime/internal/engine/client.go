package engine

import (
	"errors"
	"math"
	"sync/atomic"
	"time"
)

// Options bounds a server's load.
type Options struct {
	Parallel int // choices that run at once, up to the model's Rows; a short one may run beside them during a long prefill
	Queue    int // how many more flows than that the server may have in the engine

	// These are told the time from a request's arrival to a choice's first token, and between its tokens. They may be nil.
	FirstToken, NextToken func(time.Duration)
}

// A Client is a source of requests with bounds of its own. All clients' requests share the passes and the prefix cache.
type Client struct {
	*Engine
	Options
	flows  int // that have a choice in the engine; the engine's mu guards it
	closed atomic.Bool
}

// NewClient returns a client whose requests wait, however many there are.
func (e *Engine) NewClient() *Client { return &Client{Engine: e, Options: Options{Queue: math.MaxInt}} }

// Attach returns a server's client. Until that is closed, its Parallel is the engine's, and no sequence can be reserved.
func (e *Engine) Attach(o Options) (*Client, error) {
	e.Lock()
	defer e.Unlock()
	if err := e.Err(); err != nil {
		return nil, err
	}
	if e.server != nil || e.reserved > 0 {
		return nil, errors.New("the model is in use: close its sequences, or its other server, first")
	}
	o.Parallel = min(max(o.Parallel, 1), e.mostRunning())
	e.server = &Client{Engine: e, Options: o}
	return e.server, nil
}

// Close fails the client's requests after the present pass. The engine goes on.
func (c *Client) Close() {
	c.closed.Store(true)
	c.Lock()
	defer c.Unlock()
	c.tidy()
	c.Disk.Flush()
	if c.server == c {
		c.server = nil
		c.Disk.LogTo(nil)
	}
}
