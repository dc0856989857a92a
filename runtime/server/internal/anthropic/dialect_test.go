package anthropic_test

import (
	"net/http"
	"testing"

	"github.com/crown/crown/runtime/server/internal/anthropic"
	"github.com/crown/crown/runtime/server/internal/api"
)

func TestDialect(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusForbidden: "permission_error", http.StatusMethodNotAllowed: "invalid_request_error",
		http.StatusServiceUnavailable: "overloaded_error",
	} {
		_, body := anthropic.Dialect(&api.Error{Status: status})
		if got := body.(map[string]any)["error"].(map[string]any)["type"]; got != want {
			t.Errorf("%d is %v, want %s", status, got, want)
		}
	}
}
