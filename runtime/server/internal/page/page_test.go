package page_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestEveryFileIsServedWithoutAKey(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Server: server.Options{APIKeys: []string{"secret"}}})
	entries, err := os.ReadDir("files")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		want, err := os.ReadFile("files/" + entry.Name())
		if err != nil {
			t.Fatal(err)
		}
		path := strings.Replace("/page/"+entry.Name(), "/page/index.html", "/", 1)
		r := s.Do(t, http.MethodGet, path, "")
		if r.Status != http.StatusOK || r.Body != string(want) {
			t.Errorf("%s: got %d %.100q", path, r.Status, r.Body)
		}
		policy := r.Header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
	for _, path := range []string{"/other", "/page/", "/page/page.go"} {
		if r := s.Do(t, http.MethodGet, path, "", "X-Api-Key", "secret"); r.Status != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", path, r.Status)
		}
	}
}
