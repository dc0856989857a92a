// Package anthropic_test drives the server with Anthropic's own client.
package anthropic_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/runtime/server/servertest"
)

// template has the tags of the Qwen family, by which calls and thinking are told from text.
const template = `{% if tools %}<s>system {% for t in tools %}{{ t | tojson }}{% endfor %} Call in <tool_call></tool_call>.</s>{% endif %}
{%- for m in messages %}<s>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}{% for c in m.tool_calls %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}</s>{% endfor %}
{%- if add_generation_prompt %}<s>assistant
{% if enable_thinking is false %}<think>

</think>

{% endif %}{% endif %}`

const key = "key"

// clientOf takes no address or key from the environment.
func clientOf(s *servertest.Server) sdk.Client {
	return sdk.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(s.URL), option.WithAPIKey(key), option.WithMaxRetries(0))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func ask(text string) sdk.MessageNewParams {
	return sdk.MessageNewParams{
		Model: "any", MaxTokens: 400, Temperature: sdk.Float(0), Messages: []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock(text))},
	}
}

var weather = []sdk.ToolUnionParam{{OfTool: &sdk.ToolParam{
	Name: "weather", Description: sdk.String("Gives the weather in a city."),
	InputSchema: sdk.ToolInputSchemaParam{
		Properties: map[string]any{"city": map[string]any{"type": "string", "enum": []string{"Oslo", "Paris"}}}, Required: []string{"city"},
	},
}}}

var order = regexp.MustCompile(`^message_start (content_block_start (content_block_delta )+content_block_stop )*message_delta message_stop $`)

// accumulate streams a reply, and checks the order of its events.
func accumulate(t *testing.T, client sdk.Client, p sdk.MessageNewParams, options ...option.RequestOption) *sdk.Message {
	t.Helper()
	stream := client.Messages.NewStreaming(t.Context(), p, options...)
	defer func() { _ = stream.Close() }()
	var m sdk.Message
	var events strings.Builder
	for stream.Next() {
		event := stream.Current()
		must(t, m.Accumulate(event))
		if events.WriteString(event.Type + " "); strings.HasPrefix(event.Type, "content_block") && int(event.Index) != len(m.Content)-1 {
			t.Errorf("%s is not of the last block", event.RawJSON())
		}
	}
	if must(t, stream.Err()); !order.MatchString(events.String()) {
		t.Errorf("the events are %s", &events)
	}
	return &m
}

// same checks that two replies differ only in their ids, their timings and how much of the prompt was cached.
func same(t *testing.T, a, b *sdk.Message) {
	t.Helper()
	var both []map[string]any
	for _, m := range []*sdk.Message{a, b} {
		fields := parse[map[string]any](t, m.RawJSON())
		delete(fields, "id")
		delete(fields, "timings")
		for _, block := range fields["content"].([]any) {
			delete(block.(map[string]any), "id")
		}
		usage := fields["usage"].(map[string]any)
		usage["input_tokens"], usage["cache_read_input_tokens"] = m.Usage.InputTokens+m.Usage.CacheReadInputTokens, 0
		both = append(both, fields)
	}
	if diff := cmp.Diff(both[0], both[1]); diff != "" {
		t.Errorf("the replies differ:\n%s", diff)
	}
}

// outline puts a reply's blocks and its end on one line.
func outline(t *testing.T, m *sdk.Message) string {
	var parts []string
	for _, b := range m.Content {
		if b.Type == "tool_use" {
			b.Text = fmt.Sprint(b.Name, " ", parse[map[string]any](t, string(b.Input)))
		}
		parts = append(parts, fmt.Sprintf("%s(%s)", b.Type, b.Text+b.Thinking))
	}
	return strings.TrimSpace(strings.Join(append(parts, string(m.StopReason), m.StopSequence), " "))
}

// maxBody is the limit on a request's size that the docs give.
const maxBody = 8 << 20

// timings is the part of llama.cpp's field of that name that the tests read.
type timings struct {
	CacheN     int `json:"cache_n"`
	PredictedN int `json:"predicted_n"`
}
