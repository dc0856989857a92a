package servertest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

// Response is a reply, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request. The headers are names and values in turn.
func (s *Server) Do(t testing.TB, method, path, body string, headers ...string) Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	response, err := http.DefaultClient.Do(r)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return Response{response.StatusCode, response.Header, string(text)}
}

// Post is Do for the usual method.
func (s *Server) Post(t testing.TB, path, body string, headers ...string) Response {
	t.Helper()
	return s.Do(t, http.MethodPost, path, body, headers...)
}

// Metrics returns the text of /metrics. It takes no connection, so polling it meets no deadline and leaves nothing open.
func (s *Server) Metrics() string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
	r.Header.Set("X-Api-Key", s.key)
	s.ServeHTTP(w, r)
	return w.Body.String()
}

// Metric returns the value of a series, whose name is given without "crown_".
func (s *Server) Metric(t testing.TB, name string) int {
	t.Helper()
	_, rest, _ := strings.Cut(s.Metrics(), "\ncrown_"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseFloat(line, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return int(n)
}
