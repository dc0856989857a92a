package anthropic_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

// sayBytes has each byte be a token, so that a limit on tokens cuts at a known place.
func sayBytes(s *servertest.Server, text string) {
	const firstByte = 3
	var tokens []int32
	for _, b := range []byte(text) {
		tokens = append(tokens, firstByte+int32(b))
	}
	s.SayTokens(tokens)
}

func call(city string) string {
	return fmt.Sprintf("<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": %q}}\n</tool_call>", city)
}

func TestScriptedReplies(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Template: template})
	client := clientOf(s)
	type fields = map[string]any
	const thought = "<think>\nLet me see.\n</think>\n\nFour."
	inCall := strings.Index(call("Oslo"), "slo")
	for _, c := range []struct {
		name, say string
		fields    fields
		want      string
	}{
		{"text", "Hello <é&>", nil, "text(Hello <é&>) end_turn"},
		{"nothing", "", nil, "end_turn"},
		{"no tokens", "abc", fields{"max_tokens": 0}, "max_tokens"},
		{"limit", "abc", fields{"max_tokens": 2}, "text(ab) max_tokens"},
		{"emoji", "a👑b", nil, "text(a👑b) end_turn"},
		{"cut emoji", "a👑b", fields{"max_tokens": 3}, "text(a\uFFFD) max_tokens"},
		{"stop", "ABCD", fields{"stop_sequences": []string{"x", "BC"}}, "text(A) stop_sequence BC"},
		{"half a stop", "AB", fields{"stop_sequences": []string{"BC"}}, "text(AB) end_turn"},
		{"thinking", thought, fields{"thinking": fields{"type": "adaptive"}}, "thinking(Let me see.) text(Four.) end_turn"},
		{"cut thinking", thought, fields{"max_tokens": len("<think>\nLet")}, "thinking(Let) max_tokens"},
		{"hidden thinking", thought, fields{"thinking": fields{"type": "adaptive", "display": "omitted"}}, "thinking() text(Four.) end_turn"},
		{"two calls", "<think>\nBoth.\n</think>\n\nWait.\n" + call("Oslo") + "\n" + call("Paris"), fields{"tools": weather},
			"thinking(Both.) text(Wait.) tool_use(weather map[city:Oslo]) tool_use(weather map[city:Paris]) tool_use"},
		{"cut call", call("Oslo"), fields{"tools": weather, "max_tokens": inCall}, "tool_use(weather map[]) max_tokens"},
		{"stopped call", call("Oslo"), fields{"tools": weather, "stop_sequences": []string{"slo"}}, "tool_use(weather map[]) stop_sequence slo"},
		{"abandoned call", call("Oslo")[:inCall], fields{"tools": weather}, "tool_use(weather map[]) end_turn"},
		{"one call only", call("Oslo") + "\n" + call("Paris"),
			fields{"tools": weather, "tool_choice": fields{"type": "auto", "disable_parallel_tool_use": true}},
			"tool_use(weather map[city:Oslo]) tool_use"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var options []option.RequestOption
			for name, value := range c.fields {
				options = append(options, option.WithJSONSet(name, value))
			}
			sayBytes(s, c.say)
			whole, err := client.Messages.New(t.Context(), ask("hi"), options...)
			must(t, err)
			if got := outline(t, whole); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			sayBytes(s, c.say)
			streamed := accumulate(t, client, ask("hi"), options...)
			same(t, whole, streamed)
			ids := map[string]bool{}
			for _, b := range append(whole.Content, streamed.Content...) {
				if b.Type == "tool_use" && (ids[b.ID] || !strings.HasPrefix(b.ID, "toolu_")) || b.Type == "thinking" && b.Signature == "" {
					t.Errorf("%s lacks an id of its own, or a signature", b.RawJSON())
				}
				ids[b.ID] = true
			}
		})
	}
}

func count(t *testing.T, client sdk.Client, p sdk.MessageNewParams) int64 {
	t.Helper()
	body, err := p.MarshalJSON()
	must(t, err)
	n, err := client.Messages.CountTokens(t.Context(), sdk.MessageCountTokensParams{},
		option.WithRequestBody("application/json", body), option.WithJSONDel("max_tokens"))
	must(t, err)
	return n.InputTokens
}

func TestHiddenThinkingReturnsToTheModel(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Template: template})
	client := clientOf(s)
	next := func(thought string, display sdk.ThinkingConfigAdaptiveDisplay) int64 {
		p := ask("hi")
		p.Thinking.OfAdaptive = &sdk.ThinkingConfigAdaptiveParam{Display: display}
		sayBytes(s, thought+"Four.")
		p.Messages = append(p.Messages, accumulate(t, client, p).ToParam(), p.Messages[0])
		return count(t, client, p)
	}
	const thought = "<think>\nLet me see.\n</think>\n\n"
	if none, shown, hidden := next("", "omitted"), next(thought, "summarized"), next(thought, "omitted"); hidden != shown || shown <= none {
		t.Errorf("the next prompt has %d tokens with no thinking, %d with it shown and %d with it hidden", none, shown, hidden)
	}
}

func TestUsage(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Template: template, Server: server.Options{Alias: "pet"}})
	client, p := clientOf(s), ask(strings.Repeat("Many words. ", 10))
	p.System, p.Tools = []sdk.TextBlockParam{{Text: "Be brief."}}, weather
	total := count(t, client, p)
	sayBytes(s, "abc")
	cold, err := client.Messages.New(t.Context(), p)
	must(t, err)
	if u := cold.Usage; u.InputTokens != total || u.CacheReadInputTokens != 0 || u.OutputTokens != 4 ||
		cold.Model != "pet" || !strings.HasPrefix(cold.ID, "msg_") {
		t.Errorf("got %s, want %d tokens in and 4 out", cold.RawJSON(), total)
	}
	warm, err := client.Messages.New(t.Context(), p)
	must(t, err)
	for _, m := range []*sdk.Message{warm, accumulate(t, client, p)} {
		if u := m.Usage; u.CacheReadInputTokens < total/2 || u.InputTokens+u.CacheReadInputTokens+u.CacheCreationInputTokens != total {
			t.Errorf("got %s, want most of %d tokens cached", u.RawJSON(), total)
		}
	}
	took := parse[struct{ Timings timings }](t, warm.RawJSON()).Timings
	if int64(took.CacheN) != warm.Usage.CacheReadInputTokens || took.PredictedN != 4 {
		t.Errorf("the timings are %+v", took)
	}
}

// agent is a body like Claude Code's.
func agent(stamp string) string {
	var tools []string
	for i := range 20 {
		tools = append(tools, fmt.Sprintf(`{"name":"Tool%d","description":"Reads.","eager_input_streaming":true,"input_schema":{
			"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","additionalProperties":false,"required":["url"],"properties":{
			"url":{"type":"string","format":"uri"},"n":{"type":"number","exclusiveMinimum":0},"id":{"type":"string","pattern":"^(?!-)\\w+$"},
			"more":{"type":"object","propertyNames":{"type":"string"},"additionalProperties":{}}}}}`, i))
	}
	return fmt.Sprintf(`{"model":"claude","max_tokens":32000,"stream":true,"temperature":1,"metadata":{"user_id":"u"},"safeguards":[{}],
		"thinking":{"type":"adaptive","display":"omitted"},"output_config":{"effort":"high"},
		"context_management":{"edits":[{"type":"clear_thinking_20251015","keep":"all"}]},
		"system":[{"type":"text","text":"x-anthropic-billing-header: cc_version=2.1; cch=%s;"},
			{"type":"text","text":"You are an agent.","cache_control":{"type":"ephemeral","ttl":"1h"}}],
		"messages":[{"role":"user","content":[{"type":"text","text":"<system-reminder>x</system-reminder>"},{"type":"text","text":"Read it."}]},
			{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"EqQB"},
				{"type":"tool_use","id":"toolu_1","name":"Tool0","input":{"url":"a"},"caller":{"type":"direct"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","content":"ok","is_error":false,
				"cache_control":{"type":"ephemeral"}}]}],
		"tools":[%s]}`, stamp, strings.Join(tools, ","))
}

func TestAgent(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Template: template, Runtime: runtime.Options{Context: 16384}})
	var last struct {
		Type    string
		Usage   sdk.MessageDeltaUsage
		Timings timings
	}
	for _, stamp := range []string{"a5145", "0be77"} {
		sayBytes(s, "<tool_call>\n{\"name\": \"Tool19\", \"arguments\": {\"url\": \"b\"}}\n</tool_call>")
		r := s.Post(t, "/v1/messages?beta=true", agent(stamp), "Anthropic-Beta", "claude-code-20250219")
		if r.Status != http.StatusOK || r.Header.Get("Content-Type") != "text/event-stream" ||
			!strings.Contains(r.Body, `"stop_reason":"tool_use"`) {
			t.Fatalf("got %d %s", r.Status, r.Body)
		}
		for event := range strings.SplitSeq(strings.TrimSpace(r.Body), "\n\n") {
			name, data, _ := strings.Cut(strings.TrimPrefix(event, "event: "), "\ndata: ")
			if parse[struct{ Type string }](t, data).Type != name {
				t.Errorf("the name is not the type in %q", event)
			}
			if name == "message_delta" {
				must(t, json.Unmarshal([]byte(data), &last))
			}
		}
	}
	if u := last.Usage; u.InputTokens > 32 || u.CacheReadInputTokens == 0 || int64(last.Timings.CacheN) != u.CacheReadInputTokens {
		t.Errorf("a new stamp leaves %s and %+v, want all but a page cached", u.RawJSON(), last.Timings)
	}
}
