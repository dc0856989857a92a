package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// MaxBody is the most bytes in a request's body.
const MaxBody = 8 << 20

// Patience is how long a client may take to send a body, or to take a piece of a reply. Tests shorten it.
var Patience = 30 * time.Second

// Read fills in the call's body.
func (c *Call) Read() (err error) {
	tooLarge := &Error{Status: http.StatusRequestEntityTooLarge, Code: "request_too_large", Message: fmt.Sprintf("the body is over %d bytes", MaxBody)}
	if c.R.ContentLength > MaxBody {
		return tooLarge
	}
	c.AwaitBody()
	c.Body, err = io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, MaxBody))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Invalid("", "the body did not arrive within %v", Patience)
	case err != nil:
		return Invalid("", "the body is cut short: %v", err)
	}
	// From here on the connection is read only to notice a client that leaves, and a deadline would pass for that.
	_ = http.NewResponseController(c.W).SetReadDeadline(time.Time{})
	return nil
}

// AwaitBody bounds the wait for a body, which net/http reads even for a call that is refused. A writer that has no
// deadlines goes without.
func (c *Call) AwaitBody() {
	_ = http.NewResponseController(c.W).SetReadDeadline(time.Now().Add(Patience))
}
