// Package released tests that the server still has the last release's routes.
package released

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/release"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/internal/anthropic"
	"github.com/crown/crown/runtime/server/internal/llamacpp"
	"github.com/crown/crown/runtime/server/internal/openai"
	"github.com/crown/crown/runtime/server/internal/page"
)

// A mux cannot list its patterns, so each candidate is called. A new route of package server's own, such as /health,
// becomes a candidate when it is written into the list.
func TestReleasedRoutes(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	m, err := runtime.Open(t.Context(), "random:tiny-llama", runtime.Options{Device: "cpu", Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = m.Close() }()
	s, err := server.New(m, server.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	candidates := release.Promised(t, "routes.txt")
	for _, r := range slices.Concat(openai.Routes(), anthropic.Routes(), llamacpp.Routes(), page.Routes()) {
		if !strings.HasPrefix(r.Pattern, "GET /page/") { // only the page asks for its files
			candidates = append(candidates, r.Pattern)
		}
	}
	absent := func(pattern string) bool {
		method, path, _ := strings.Cut(strings.TrimSuffix(pattern, "{$}"), " ")
		r := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader("{}"))
		s.ServeHTTP(httptest.NewRecorder(), r)
		return r.Pattern != pattern
	}
	if !absent("GET /absent") || !absent("DELETE /health") {
		t.Fatal("a route that does not exist counts as present")
	}
	release.Check(t, "routes.txt", slices.DeleteFunc(candidates, absent))
}
