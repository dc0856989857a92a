package openai_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crown/crown/runtime/server/servertest"
)

// hermes has the marks of Qwen's template.
const hermes = `{% if tools %}<s>system <tools>{{ tools | tojson }}</tools> Call one as
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call></s>{% endif %}{% for m in messages %}<s>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content }}{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}<s>assistant
{% endif %}`

func TestReplyParts(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Template: hermes})
	const (
		paris = "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"Paris\"}}\n</tool_call>"
		clock = "<tool_call>\n{\"name\": \"clock\", \"arguments\": {}}\n</tool_call>"
	)
	calls := []call{{Type: "function", Function: function{"weather", `{"city": "Paris"}`}}, {Type: "function", Function: function{"clock", "{}"}}}
	for _, c := range []struct {
		say, fields, finish string
		want                message
	}{
		{"<think>\nHm.\n</think>\n\nYes.", "", "stop", message{Reasoning: "Hm.", Content: "Yes."}},
		{paris + "\n" + clock, "", "tool_calls", message{Calls: calls}},
		{paris + "\n" + clock, `, "n": 2`, "tool_calls", message{Calls: calls}},
		{"<think>\nHm.\n</think>\n\nWait.\n" + paris, "", "tool_calls", message{Reasoning: "Hm.", Content: "Wait.", Calls: calls[:1]}},
		{paris, `, "tool_choice": "required"`, "tool_calls", message{Calls: calls[:1]}},
		{paris, `, "stop": "aris"`, "stop", message{Calls: []call{{Type: "function", Function: function{"weather", `{"city": "P`}}}}},
	} {
		s.Say(c.say)
		c.want.Role = "assistant"
		for _, got := range both(t, s, chatPath, hello+`, "tools": `+tools+c.fields).Choices {
			equal(t, c.say+c.fields, got, choice{Index: got.Index, Message: c.want, Finish: c.finish}, cmpopts.IgnoreFields(call{}, "ID"))
		}
	}
	s.Say(strings.Replace(paris, `"Paris"`, "Paris", 1))
	equal(t, "the end of a malformed call", both(t, s, chatPath, hello+`, "tools": `+tools).Choices[0].Finish, "stop")

	s.Say(paris)
	type fields = map[string]any
	r := parse[struct{ Choices []struct{ Message fields } }](t, post(t, s, chatPath, hello+`, "tools": `+tools, "application/json"))
	equal(t, "a reply of calls alone", r.Choices[0].Message, fields{"role": "assistant", "content": nil, "refusal": nil},
		cmpopts.IgnoreMapEntries(func(name string, _ any) bool { return name == "tool_calls" }))
}

func TestMessageForms(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	ask := func(messages string) []choice {
		return whole(t, s, chatPath, `"temperature": 0, "max_tokens": 4, "logprobs": true, "messages": [`+messages+`]`).Choices
	}
	equal(t, "the reply", ask(`{"role": "developer", "content": "a"}, {"role": "system", "content": [{"type": "text", "text": "b"}]},
		{"role": "assistant", "content": null}, {"role": "user", "content": "c"}`),
		ask(`{"role": "system", "content": "a"}, {"role": "system", "content": "b"},
		{"role": "assistant", "content": ""}, {"role": "user", "content": "c"}`))
}

func TestChatLogprobs(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	s.SayTokens(byteTokens("Aé"))
	got := both(t, s, chatPath, hello+`, "logprobs": true`).Choices[0].Logprobs.Content
	none := []scored{}
	equal(t, "the tokens", got, []scored{{"A", 0, []int{65}, none}, {`bytes:\xc3`, 0, []int{0xc3}, none}, {`bytes:\xa9`, 0, []int{0xa9}, none}})

	// They are the model's own, before any bias.
	s.SayTokens(byteTokens("A"))
	got = both(t, s, chatPath, hello+`, "logprobs": true, "top_logprobs": 1, "logit_bias": {"69": 100}, "max_tokens": 1`).Choices[0].Logprobs.Content
	equal(t, "a biased token", got, []scored{{"B", -50, []int{66}, []scored{{"A", 0, []int{65}, nil}}}})
}

func TestResponseFormat(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	format := func(schema string) string {
		return `, "response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": ` + schema + `}}`
	}
	routes(t, func(t *testing.T, path, prompt string) {
		s.SayTokens(byteTokens(`[1]`))
		object := both(t, s, path, prompt+`, "seed": 1, "max_tokens": 1, "response_format": {"type": "json_object"}`)
		equal(t, "an object's start", object.Choices[0].said(), "{")
		got := both(t, s, path, prompt+`, "seed": 1, "max_tokens": 100`+format(`{"enum": ["é"]}`)).Choices[0]
		equal(t, "the reply", []string{parse[string](t, got.said()), got.Finish}, []string{"é", "stop"})

		r := s.Post(t, path, "{"+prompt+format(`{"type": "array", "unevaluatedItems": false}`)+"}")
		if r.Status != http.StatusBadRequest || !strings.Contains(r.Body, "unevaluatedItems") {
			t.Errorf("a keyword that is not enforced: got %d, %s", r.Status, r.Body)
		}
	})
}
