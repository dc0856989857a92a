package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	maxRetries  = 5                // in a row, with no progress
	longestWait = 10 * time.Minute // that the hub may ask for; its rate limits last five
)

// firstWait doubles with each retry.
var firstWait = 500 * time.Millisecond

// transientStatuses are those that huggingface_hub retries.
var transientStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// A transient failure may be gone at the next try.
type transient struct {
	cause  error
	advice string        // for when the last try has failed too
	wait   time.Duration // that the hub asked for; 0 if it did not say
}

func (t *transient) Error() string { return t.cause.Error() + ": " + t.advice }

// Unwrap tells package backoff how long to wait.
func (t *transient) Unwrap() error {
	if t.wait > 0 {
		return &backoff.RetryAfterError{Duration: t.wait}
	}
	return nil
}

// retry calls try until it succeeds, fails in a way that is not [transient], or has had its retries.
func (c *client) retry(ctx context.Context, try func() error) error {
	var last *transient
	operation := func() (struct{}, error) {
		err := try()
		if !errors.As(err, &last) {
			return struct{}{}, backoff.Permanent(err)
		}
		if last.wait > longestWait {
			return struct{}{}, backoff.Permanent(fmt.Errorf("%w, and asks for a wait of %v: %s", last.cause, last.wait.Round(time.Second), last.advice))
		}
		return struct{}{}, err
	}
	announce := func(_ error, wait time.Duration) {
		fmt.Fprintf(c.log, "%v; trying again in %v\n", last.cause, wait.Round(100*time.Millisecond))
	}
	waits := &backoff.ExponentialBackOff{InitialInterval: firstWait, Multiplier: 2, RandomizationFactor: 0.2, MaxInterval: longestWait}
	_, err := backoff.Retry(ctx, operation,
		backoff.WithBackOff(waits), backoff.WithMaxTries(c.retries+1), backoff.WithMaxElapsedTime(0), backoff.WithNotify(announce))
	return err
}

// spentLimit matches the RateLimit header of a limit that is used up, such as "api";r=0;t=55.
var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// askedWait returns how long an answer asks its client to wait. The hub says so in RateLimit, and others in Retry-After.
func askedWait(header http.Header) time.Duration {
	text := strings.TrimSpace(header.Get("Retry-After"))
	if match := spentLimit.FindStringSubmatch(header.Get("RateLimit")); match != nil {
		text = match[1]
	}
	if seconds, err := strconv.ParseUint(text, 10, 31); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	then, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil { // the server's clock may differ from ours
		return max(0, then.Sub(now))
	}
	return max(0, time.Until(then))
}
