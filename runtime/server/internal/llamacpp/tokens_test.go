package llamacpp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/server/servertest"
)

func TestLongTextsTakeAFewTimesTheirSize(t *testing.T) {
	const size = 1 << 20
	s := servertest.Start(t, servertest.Config{})
	text := strings.Repeat("a", size)
	for _, c := range []struct{ name, path, body string }{
		{"one letter", "/tokenize", `{"content":"` + text + `"}`},
		{"pieces", "/tokenize", `{"content":"` + text + `","with_pieces":true}`},
		{"ids", "/tokenize", `{"content":[` + strings.Repeat("7,", size/2) + `7]}`},
		{"count", "/v1/messages/count_tokens", `{"model":"m","messages":[{"role":"user","content":"` + text + `"}]}`},
	} {
		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		r, err := http.Post(s.URL+c.path, "application/json", strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.Copy(io.Discard, r.Body)
		goruntime.ReadMemStats(&after)
		if closeErr := r.Body.Close(); err != nil || closeErr != nil || r.StatusCode != http.StatusOK {
			t.Fatalf("%s: status %d, %v, %v", c.name, r.StatusCode, err, closeErr)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > 24*size {
			t.Errorf("%s: %d bytes allocate %d", c.name, size, n)
		}
	}
}

func TestALongReplyIsWhole(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	text := strings.Repeat("a é</s>", 10_000)
	reply := parse[struct{ Tokens []struct{ ID int32 } }](t, s.Post(t, "/tokenize", `{"content":"`+text+`","with_pieces":true}`).Body)
	var ids []int32
	for _, token := range reply.Tokens {
		ids = append(ids, token.ID)
	}
	if s.Model.Tokenizer().Decode(ids) != strings.ReplaceAll(text, "</s>", "") {
		t.Errorf("the %d tokens do not spell the text", len(ids))
	}
}

// A leaver is a client that goes away once it has the start of its reply.
type leaver struct {
	*httptest.ResponseRecorder
	leave func()
}

func (l leaver) Write(data []byte) (int, error) {
	l.leave()
	return l.ResponseRecorder.Write(data)
}

func TestTokenizeStopsWhenTheClientLeaves(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	const size = 1 << 20
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/tokenize", strings.NewReader(`{"content":"`+strings.Repeat("A", size)+`"}`))
	r.Header.Set("Content-Type", "application/json")
	w := leaver{httptest.NewRecorder(), leave}
	s.ServeHTTP(w, r)
	if w.Code != http.StatusOK || w.Body.Len() > size/8 {
		t.Errorf("status %d, and %d bytes were written", w.Code, w.Body.Len())
	}
}
