//go:build linux

package deploy

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/crown/crown/ir/kernels"
)

const (
	openAI    = "/v1/chat/completions"
	anthropic = "/v1/messages"
)

// A form is how some client writes a chat.
type form struct {
	path    string
	before  string // fields ahead of the messages
	system  string // messages ahead of the first user's
	message string // has a verb for the role, then one for the text
	session bool   // whether it sends X-Session-Id, and opens as others do
}

const (
	plain  = `{"role": "%s", "content": "%s"}`
	sorted = `{"content":"%[2]s","role":"%[1]s"}`
	parts  = `{"content":[{"text":"%[2]s","type":"text"}],"role":"%[1]s"}`
)

var (
	openAIPlain    = form{path: openAI, message: plain}
	openAILarge    = form{path: openAI, message: plain, before: strings.Repeat(" ", 100_000)} // far more than HAProxy's usual buffer
	anthropicParts = form{path: anthropic, message: parts, before: `"system":[{"type":"text","text":"Be brief."}],`}
)

var forms = []form{
	openAIPlain, openAILarge, anthropicParts,
	{path: openAI, message: parts},
	{path: openAI, message: sorted, system: `{"content":"Be brief.","role":"system"},`},
	{path: openAI, message: parts, system: `{"role":"system","content":[{"type":"text","text":"Be brief."}]},`},
	{path: openAI, message: plain, system: `{"role":"system","content":"Be brief."},{"role":"developer","content":"Be kind."},`},
	{path: openAI, message: parts, system: `{"role":"system","content":"Be brief."},{"role":"developer","content":"Be kind."},`},
	{path: openAI, message: plain, session: true},
	{path: anthropic, message: plain, before: `"system": "Be brief.",`},
}

type conversation struct {
	form
	url, name string
	messages  string
	replica   string // that answered last
	prompt    int    // tokens in its last prompt
}

func newConversation(url string, f form, n int) *conversation {
	c := &conversation{form: f, url: url, name: fmt.Sprint(n)}
	opening := `\u4f60\ud83d\ude00 é \"C:\\users\"\n` + strings.Repeat("xyz", kernels.Page/2)
	if !f.session {
		opening = c.name + opening
	}
	c.messages = f.system + fmt.Sprintf(f.message, "user", opening)
	return c
}

func (c *conversation) post(fields string) (*http.Response, error) {
	body := fmt.Sprintf(`{%s"model":"tiny","messages":[%s],%s}`, c.before, c.messages, fields)
	request, err := http.NewRequest(http.MethodPost, c.url+c.path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.session {
		request.Header.Set("X-Session-Id", c.name)
	}
	return client.Do(request)
}

// turn fails if the reply does, or if the replica is the last turn's and has not kept that turn's whole pages.
func (c *conversation) turn() error {
	response, err := c.post(`"max_tokens":2`)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	var reply struct {
		Usage struct {
			Prompt  int `json:"prompt_tokens"`
			Details struct {
				Cached int `json:"cached_tokens"`
			} `json:"prompt_tokens_details"`
			Input int `json:"input_tokens"`
			Read  int `json:"cache_read_input_tokens"`
		}
	}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &reply) != nil {
		return fmt.Errorf("conversation %s got %s %q", c.name, response.Status, body)
	}
	u, replica := reply.Usage, response.Header.Get("X-Replica")
	// The last token before the reply may merge with what now follows it.
	cached, want := u.Details.Cached+u.Read, max((c.prompt-1)/kernels.Page, 1)*kernels.Page
	if replica == c.replica && cached < want {
		return fmt.Errorf("conversation %s had %d tokens cached on %q, want %d", c.name, cached, replica, want)
	}
	c.replica, c.prompt = replica, u.Prompt+u.Input+u.Read
	c.messages += "," + fmt.Sprintf(c.message, "assistant", "Yes.") + "," + fmt.Sprintf(c.message, "user", "And?")
	return nil
}

// A stream is a reply that runs until it is closed.
type stream struct {
	io.Closer
	lines *bufio.Scanner
	from  replica
	base  float64 // the tokens that the replica had generated before it
	read  float64 // events
}

// hold starts a stream of one character's tokens, so that each of them makes an event.
func (c *conversation) hold(t *testing.T, from replica, choices int) *stream {
	t.Helper()
	s := &stream{from: from, base: from.metric(t, "crown_generated_tokens_total")}
	fields := fmt.Sprintf(`"stream":true,"ignore_eos":true,"logit_bias":{"100":100},"n":%d`, choices)
	response, err := c.post(fields) //nolint:bodyclose // the cleanup does
	must(t, err)
	s.Closer, s.lines = response.Body, bufio.NewScanner(response.Body)
	t.Cleanup(func() { _ = s.Close() })
	if got := response.Header.Get("X-Replica"); response.StatusCode != http.StatusOK || got != c.replica {
		t.Fatalf("got %s from %q, want a stream from %q", response.Status, got, c.replica)
	}
	s.goesOn(t)
	return s
}

// goesOn reads more than the replica has generated so far, which no buffer on the way can have held.
func (s *stream) goesOn(t *testing.T) {
	t.Helper()
	for past := s.from.metric(t, "crown_generated_tokens_total") - s.base + 8; s.read < past; {
		if !s.lines.Scan() {
			t.Fatalf("a stream ended after %v events: %v", s.read, s.lines.Err())
		}
		if strings.Contains(s.lines.Text(), `"content"`) {
			s.read++
		}
	}
}
