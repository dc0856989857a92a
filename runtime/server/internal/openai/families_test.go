package openai_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/server/servertest"
)

func TestFamilies(t *testing.T) {
	const offer = `"reasoning_effort": "high", "temperature": 0, "max_tokens": 400, "tools": [{"type": "function", "function":
		{"name": "weather", "strict": true, "parameters": {"properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}}}], `
	servertest.EachFamily(t, func(t *testing.T, s *servertest.Server, f servertest.Family) {
		thought := ""
		if f.Thought != "" {
			thought = "Hm."
		}
		// ask returns the reply on one line, once a stream has come to the same.
		ask := func(script, fields string) string {
			t.Helper()
			s.SayMarked(script)
			c := whole(t, s, chatPath, fields).Choices[0]
			got := c.Message.Reasoning + "|" + c.Message.Content + "|"
			for _, call := range c.Message.Calls {
				got += call.Function.Name + call.Function.Arguments
			}
			var reasoning, content, calls, finish string
			for _, chunk := range chunks(t, s, chatPath, fields) {
				for _, c := range chunk.Choices {
					reasoning, content, finish = reasoning+c.Delta.Reasoning, content+c.Delta.Content, finish+c.Finish
					for _, call := range c.Delta.Calls {
						calls += call.Function.Name + call.Function.Arguments
					}
				}
			}
			got += "|" + c.Finish
			equal(t, "the stream", strings.Join([]string{reasoning, content, calls, finish}, "|"), got)
			return strings.ReplaceAll(got, `": "`, `":"`)
		}
		called := thought + `||weather{"city":"Oslo"}|tool_calls`
		equal(t, "a call", ask(f.Thought+f.Call, offer+hello), called)
		equal(t, "a required call", ask(f.Thought+f.Call, offer+hello+`, "tool_choice": "required"`), called)
		equal(t, "an answer", ask(f.Thought+f.Answer+"é <b>", offer+hello), thought+"|é <b>||stop")
		// The reasoning's end is held back as the start of one stop string, and has to come out before the marker.
		equal(t, "stop strings", ask(f.Thought+f.Answer+"a b", hello+`, "reasoning_effort": "low", "stop": ["Hm.!", "Hm.\n!", " b"]`),
			thought+"|a||stop")

		// The script is not what is asked for, so these come of the constraint.
		const format = `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"const": "yes"}}}`
		equal(t, "a schema", ask(f.Thought+f.Answer+`"no"`, `"reasoning_effort": "low", "temperature": 0, `+hello+format), thought+`|"yes"||stop`)
		equal(t, "a strict call", ask(f.Thought+strings.Replace(f.Call, "Oslo", "Rome", 1), offer+hello), called)

		back, err := json.Marshal([]map[string]any{
			{"role": "user", "content": "hello"},
			{"role": "assistant", "reasoning_content": thought, "tool_calls": []any{map[string]any{
				"id": "call_1", "type": "function", "function": map[string]string{"name": "weather", "arguments": `{"city": "Oslo"}`},
			}}},
			{"role": "tool", "tool_call_id": "call_1", "content": "rain"},
		})
		if err != nil {
			t.Fatal(err)
		}
		prompt := parse[struct{ Prompt string }](t, post(t, s, "/apply-template", offer+`"messages": `+string(back), "application/json")).Prompt
		if !strings.Contains(prompt, f.Thought) || !strings.Contains(prompt, f.Result) {
			t.Errorf("want %q and %q in %q", f.Thought, f.Result, prompt)
		}
	})
}
