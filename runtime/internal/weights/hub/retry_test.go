package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestEachRequestIsRetried(t *testing.T) {
	for name, fail := range map[string]func(http.ResponseWriter){
		"429":   func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		"503":   func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) },
		"reset": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			m, tries := newMock(t, textFiles()), map[string]int{}
			m.opts.Log = &m.progress
			m.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
				request := r.Method + r.URL.Path
				tries[request]++
				if tries[request] <= 3 {
					fail(w)
				}
				return tries[request] <= 3
			})
			wantFiles(t, m.fetch(t, ""), textFiles())
			if !strings.Contains(m.progress.String(), "trying again in") {
				t.Errorf("progress: %q", &m.progress)
			}
		})
	}
}

func TestACutListingIsRetried(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	m.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		m.intercept = nil
		w.Header().Set("Content-Length", "100")
		_, _ = w.Write([]byte(`{"sha": `))
		return true
	})
	wantFile(t, m.fetch(t, ""), weights)
}

func TestProgressEarnsMoreRetries(t *testing.T) {
	const step = 10_000
	m := newMock(t, map[string]string{q4: weights})
	m.setServe(func(w http.ResponseWriter, r *http.Request, content string) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.ranges)%2 == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		from := 0
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from) // the first request has none
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(content)-1, len(content)))
		w.Header().Set("Content-Length", fmt.Sprint(len(content)-from))
		w.WriteHeader(http.StatusPartialContent)
		_, _ = w.Write([]byte(content[from : from+step]))
	})
	wantFile(t, m.fetch(t, ""), weights)
	if want := 2*len(weights)/step - 1; len(m.ranges) != want {
		t.Errorf("got the ranges %q, want %d", m.ranges, want)
	}
}

func TestRetriesAreBounded(t *testing.T) {
	for _, c := range []struct {
		status, requests int
		retryAfter, want string
	}{
		{503, 1 + maxRetries, "", "503 Service Unavailable: try again later"},
		{429, 1, "86400", "asks for a wait of 24h"},
		{429, 1, "99999999999999999999", "asks for a wait of"},
		{403, 1, "1", "403"},
	} {
		m := newMock(t, nil)
		m.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
			return true
		})
		m.fails(t, c.want)
		if m.requests() != c.requests {
			t.Errorf("%v: got %d requests", c, m.requests())
		}
	}
}

type writerFunc func(text string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestTheWaitIsTheHubsAndCanBeCancelled(t *testing.T) {
	m := newMock(t, nil)
	m.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("Retry-After", "540")
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	announced := ""
	m.opts.Log = writerFunc(func(text string) {
		announced += text
		cancel()
	})
	if _, err := Fetch(ctx, repo, "", m.opts); !errors.Is(err, context.Canceled) || !strings.Contains(announced, "trying again in 9m0s") {
		t.Errorf("got %v after %q", err, announced)
	}
}

func TestAskedWait(t *testing.T) {
	for _, c := range []struct {
		header http.Header
		want   time.Duration
	}{
		{http.Header{}, 0},
		{http.Header{"Retry-After": {"-3"}}, 0},
		{http.Header{"Retry-After": {"Wed, 21 Oct 2015 07:28:30 GMT"}, "Date": {"Wed, 21 Oct 2015 07:28:00 GMT"}}, 30 * time.Second},
		{http.Header{"Retry-After": {"Wed, 21 Oct 2015 07:28:30 GMT"}}, 0},
		{http.Header{"Retry-After": {"2"}, "Ratelimit": {`"api";r=0;t=55`}}, 55 * time.Second},
		{http.Header{"Retry-After": {"2"}, "Ratelimit": {`"api";r=7;t=55`}}, 2 * time.Second},
	} {
		if diff := cmp.Diff(c.want, askedWait(c.header)); diff != "" {
			t.Error(c.header, diff)
		}
	}
}
