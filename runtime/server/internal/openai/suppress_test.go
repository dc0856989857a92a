package openai_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestSuppressedTokensAreNeverDrawn(t *testing.T) {
	banned := byteTokens("Z")
	s := servertest.Start(t, servertest.Config{Meta: gguf.Metadata{"tokenizer.ggml.suppress_tokens": banned}})
	schema := func(values string) string {
		return `"response_format": {"type": "json_object", "schema": {"enum": [` + values + `]}}`
	}
	for _, fields := range []string{
		`"temperature": 0`, `"temperature": 1`, fmt.Sprintf(`"logit_bias": {"%d": 100}`, banned[0]), schema(`"Z", "Y"`),
	} {
		// The prompt repeats what the model wants to say, so that is drafted too.
		s.SayTokens(byteTokens(`"` + strings.Repeat("Z", 20)))
		got := whole(t, s, textPath, `"max_tokens": 16, "ignore_eos": true, "prompt": "\"ZZZZZZZZZZZZ", `+fields).Choices[0].Text
		if !strings.HasPrefix(got, `"`) && !strings.Contains(fields, "bias") || strings.Contains(got, "Z") {
			t.Errorf("%s: got %q", fields, got)
		}
	}
	r := s.Post(t, textPath, `{"prompt": "a", `+schema(`"Z"`)+"}")
	if r.Status != http.StatusBadRequest || !strings.Contains(r.Body, "suppress_tokens") {
		t.Errorf("a schema that needs the token: got %d %s", r.Status, r.Body)
	}
}
