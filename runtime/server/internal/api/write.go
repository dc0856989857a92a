package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"
)

var errWrite = errors.New("the client takes no more")

func (c *Call) write(status int, contentType string, data []byte) error {
	controller := http.NewResponseController(c.W)
	_ = controller.SetWriteDeadline(time.Now().Add(Patience)) // a writer that has no deadlines goes without
	if c.Status == 0 {
		c.Status = status
		c.W.Header().Set("Content-Type", contentType)
		c.W.WriteHeader(status)
	}
	err := c.transmit(data, controller)
	if err == nil && c.streaming {
		err = controller.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("%w: %w", errWrite, err)
	}
	return nil
}

// transmit keeps the turn of a call that has a large body, as its reply can be larger still. While others wait for that
// turn, the client must not stall, nor keep the call waiting for more than [Patience] in all.
func (c *Call) transmit(data []byte, controller *http.ResponseController) error {
	if len(c.Body) <= smallBody {
		c.turn.release()
	}
	for piece := range slices.Chunk(data, smallBody) {
		if c.turn.wanted() && c.Sending > Patience {
			_ = controller.SetWriteDeadline(time.Now()) // so that the reply does not seem whole
			return os.ErrDeadlineExceeded
		}
		start := time.Now()
		err := c.turn.during(func() error {
			_, err := c.W.Write(piece)
			return err
		}, controller.SetWriteDeadline)
		c.Sending += time.Since(start)
		if err != nil {
			return err
		}
	}
	return nil
}

// Send replies with bytes. Further calls add to them.
func (c *Call) Send(contentType string, data []byte) error {
	return c.write(http.StatusOK, contentType, data)
}

// JSON replies with a value.
func (c *Call) JSON(v any) error { return c.json(http.StatusOK, v) }

func (c *Call) json(status int, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return c.write(status, "application/json", append(data, '\n'))
}

// Event sends a server-sent event, whose name may be empty. The first one begins the reply, so an error before it still
// has a status of its own.
func (c *Call) Event(name string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if !c.streaming {
		c.streaming = true
		c.W.Header().Set("X-Accel-Buffering", "no") // for a proxy
	}
	var text []byte
	if name != "" {
		text = fmt.Appendf(nil, "event: %s\n", name)
	}
	return c.write(http.StatusOK, "text/event-stream", fmt.Appendf(text, "data: %s\n\n", data))
}

// Fail tells the client of an error, in a stream if one has begun.
func (c *Call) Fail(dialect Dialect, e *Error) {
	event, body := dialect(e)
	switch {
	case e.Status == StatusGone:
	case c.streaming:
		_ = c.Event(event, body) // there is nobody else to tell
	case c.Status == 0:
		if e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable {
			c.W.Header().Set("Retry-After", "1")
		}
		_ = c.json(e.Status, body)
	}
	c.Status = e.Status
}
