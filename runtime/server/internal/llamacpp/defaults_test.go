package llamacpp_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/server/servertest"
)

var generating = map[string]string{
	"/v1/completions":      `"prompt": "hello"`,
	"/v1/chat/completions": `"messages": [{"role": "user", "content": "hello"}]`,
	"/v1/messages":         `"messages": [{"role": "user", "content": "hello"}]`,
}

var replyText = regexp.MustCompile(`"(text|content)":"(\\.|[^"])+"`)

func TestModelsOwnSamplingValuesAreTheDefaults(t *testing.T) {
	own := servertest.Start(t, servertest.Config{Meta: gguf.Metadata{"general.sampling.temp": float32(1.7), "general.sampling.top_k": int32(3)}})
	plain := servertest.Start(t, servertest.Config{})
	for path, prompt := range generating {
		reply := func(s *servertest.Server, fields string) string {
			return replyText.FindString(s.Post(t, path, `{"seed": 1, "max_tokens": 24, "ignore_eos": true, `+prompt+fields+"}").Body)
		}
		byDefault := reply(own, "")
		if want := reply(plain, `, "temperature": 1.7, "top_k": 3`); byDefault != want {
			t.Errorf("%s: by default the reply is %s, want %s", path, byDefault, want)
		}
		if got, want := reply(own, `, "temperature": 0.8, "top_k": 40`), reply(plain, ""); got != want || got == byDefault {
			t.Errorf("%s: with the request's values the reply is %s, want %s", path, got, want)
		}
	}
	props := own.Do(t, http.MethodGet, "/props", "").Body
	if !strings.Contains(props, `"temperature":1.7,"top_k":3,"top_p":0.95`) {
		t.Errorf("/props has %s", props)
	}
}

func TestModelsUnsupportedSamplerIsNamed(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Meta: gguf.Metadata{"general.sampling.mirostat": int32(2)}})
	for path, prompt := range generating {
		if r := s.Post(t, path, `{"max_tokens": 1, `+prompt+"}"); r.Status != http.StatusBadRequest || !strings.Contains(r.Body, "general.sampling.mirostat") {
			t.Errorf("%s: got %d %s", path, r.Status, r.Body)
		}
		if r := s.Post(t, path, `{"max_tokens": 1, "temperature": 1, `+prompt+"}"); r.Status != http.StatusOK {
			t.Errorf("%s with a temperature: got %d %s", path, r.Status, r.Body)
		}
	}
}
