package openai_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crown/crown/runtime/server/servertest"
)

const (
	chatPath = "/v1/chat/completions"
	textPath = "/v1/completions"
	hello    = `"messages": [{"role": "user", "content": "hello"}]`
)

// A reply is either route's, whole or one chunk.
type reply struct {
	ID, Object, Model string
	Choices           []choice
	Usage             *usage
	Timings           map[string]float64
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

type choice struct {
	Index          int
	Text           string
	Message, Delta message
	Finish         string `json:"finish_reason"`
	Logprobs       struct {
		Content  []scored
		Tokens   []string
		Logprobs []*float64           `json:"token_logprobs"`
		Top      []map[string]float64 `json:"top_logprobs"`
		Offsets  []int                `json:"text_offset"`
	}
}

// said is the text in either route's shape.
func (c choice) said() string { return c.Text + c.Message.Content }

type message struct {
	Role, Content string
	Reasoning     string `json:"reasoning_content"`
	Calls         []call `json:"tool_calls"`
}

type call struct {
	Index    *int
	ID, Type string
	Function function
}

type function struct{ Name, Arguments string }

type scored struct {
	Token   string
	Logprob float64
	Bytes   []int
	Top     []scored `json:"top_logprobs"`
}

func parse[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil || !utf8.ValidString(text) {
		t.Fatalf("%q is not the JSON that is wanted: %v", text, err)
	}
	return v
}

func equal[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// post sends an object with the fields, and returns the text of a good reply.
func post(t *testing.T, s *servertest.Server, path, fields, contentType string) string {
	t.Helper()
	r := s.Post(t, path, "{"+fields+"}")
	if r.Status != http.StatusOK || r.Header.Get("Content-Type") != contentType {
		t.Fatalf("%s: got %d, %s: %s", fields, r.Status, r.Header.Get("Content-Type"), r.Body)
	}
	return r.Body
}

func whole(t *testing.T, s *servertest.Server, path, fields string) reply {
	t.Helper()
	return parse[reply](t, post(t, s, path, fields, "application/json"))
}

func chunks(t *testing.T, s *servertest.Server, path, fields string) (all []reply) {
	t.Helper()
	body, done := strings.CutSuffix(post(t, s, path, fields+`, "stream": true`, "text/event-stream"), "\n\ndata: [DONE]\n\n")
	if !done {
		t.Fatalf("the stream does not end with [DONE]: %s", body)
	}
	for event := range strings.SplitSeq(body, "\n\n") {
		all = append(all, parse[reply](t, strings.TrimPrefix(event, "data: ")))
	}
	return all
}

// join does what a client does with a stream.
func join(t *testing.T, all []reply) (choices []choice) {
	t.Helper()
	for _, chunk := range all {
		equal(t, "a chunk's id", chunk.ID, all[0].ID)
		for _, piece := range chunk.Choices {
			for len(choices) <= piece.Index {
				choices = append(choices, choice{Index: len(choices)})
			}
			c := &choices[piece.Index]
			m, d, l, more := &c.Message, piece.Delta, &c.Logprobs, piece.Logprobs
			equal(t, "the finish_reason before a choice's last piece", c.Finish, "")
			c.Text, c.Finish = c.Text+piece.Text, piece.Finish
			m.Role, m.Content, m.Reasoning = m.Role+d.Role, m.Content+d.Content, m.Reasoning+d.Reasoning
			for _, part := range d.Calls {
				if *part.Index == len(m.Calls) {
					m.Calls = append(m.Calls, call{})
				}
				to := &m.Calls[*part.Index]
				to.ID, to.Type = to.ID+part.ID, to.Type+part.Type
				to.Function = function{to.Function.Name + part.Function.Name, to.Function.Arguments + part.Function.Arguments}
			}
			l.Content, l.Tokens = append(l.Content, more.Content...), append(l.Tokens, more.Tokens...)
			l.Logprobs, l.Top, l.Offsets = append(l.Logprobs, more.Logprobs...), append(l.Top, more.Top...), append(l.Offsets, more.Offsets...)
		}
	}
	return choices
}

// both asks twice, and returns the whole reply once the stream has joined to the same.
func both(t *testing.T, s *servertest.Server, path, fields string) reply {
	t.Helper()
	r := whole(t, s, path, fields)
	stream := chunks(t, s, path, fields+`, "stream_options": {"include_usage": true}`)
	joined := join(t, stream)
	equal(t, "the stream, joined", joined, r.Choices, cmpopts.IgnoreFields(call{}, "ID"), cmpopts.EquateEmpty())
	equal(t, "the stream's usage", stream[len(stream)-1].Usage, r.Usage, cmpopts.IgnoreFields(usage{}, "Details"))
	ids := map[string]bool{"": true}
	for _, c := range append(joined, r.Choices...) {
		for _, call := range c.Message.Calls {
			if ids[call.ID] {
				t.Errorf("the call id %q is empty or repeated", call.ID)
			}
			ids[call.ID] = true
		}
	}
	return r
}

// routes runs a test on each generating route, with the fields of a short prompt.
func routes(t *testing.T, test func(t *testing.T, path, prompt string)) {
	t.Run("chat", func(t *testing.T) { test(t, chatPath, hello) })
	t.Run("completions", func(t *testing.T) { test(t, textPath, `"prompt": "hello"`) })
}

// byteTokens is a text as the tiny model's tokens for single bytes.
func byteTokens(text string) (tokens []int32) {
	for _, b := range []byte(text) {
		tokens = append(tokens, 3+int32(b))
	}
	return tokens
}

func ids(tokens []int32) string { return strings.ReplaceAll(fmt.Sprint(tokens), " ", ",") }
