package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestMain(m *testing.M) { testenv.OnCPU(m) }

const (
	chat    = "/v1/chat/completions"
	hello   = `{"messages": [{"role": "user", "content": "hello"}], "max_tokens": 2, "ignore_eos": true}`
	endless = `{"messages": [{"role": "user", "content": "hello"}], "ignore_eos": true, "stream": true}`
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func with(t *testing.T, o server.Options) *servertest.Server {
	return servertest.Start(t, servertest.Config{Server: o})
}

func want(t testing.TB, got servertest.Response, status int, parts ...string) {
	t.Helper()
	if got.Status != status {
		t.Errorf("got %d and %.300s, want %d", got.Status, got.Body, status)
	}
	for _, part := range parts {
		if !strings.Contains(got.Body, part) {
			t.Errorf("got %.300s, want %q in it", got.Body, part)
		}
	}
}

// await polls, and leaves it to the test's own time limit to give up.
func await(done func() bool) {
	for !done() {
		time.Sleep(2 * time.Millisecond)
	}
}

func idle(t testing.TB, s *servertest.Server) {
	t.Helper()
	await(func() bool { return s.Metric(t, "replies_running")+s.Metric(t, "replies_waiting") == 0 })
	if held := s.Metric(t, "kv_pages_held"); held != 0 {
		t.Errorf("an idle server holds %d pages", held)
	}
}

// post is for another goroutine than the test's. It reads the reply to its end.
func post(ctx context.Context, url, body string) (servertest.Response, error) {
	request, err := http.NewRequestWithContext(ctx, "POST", url, strings.NewReader(body))
	if err != nil {
		return servertest.Response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return servertest.Response{}, err
	}
	text, err := io.ReadAll(response.Body)
	return servertest.Response{Status: response.StatusCode, Header: response.Header, Body: string(text)}, errors.Join(err, response.Body.Close())
}

// inBackground returns the reply when it is asked for.
func inBackground(ctx context.Context, url, body string) func() servertest.Response {
	result := make(chan servertest.Response, 1)
	go func() {
		response, _ := post(ctx, url, body)
		result <- response
	}()
	return func() servertest.Response { return <-result }
}

// hold stops the model before its next pass, and returns how to let it go on.
func hold(t *testing.T, s *servertest.Server) (release func()) {
	gate := make(chan struct{})
	s.BeforePass(func() error { <-gate; return nil })
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// A lockedBuffer is written by handlers while the test reads it.
type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}
