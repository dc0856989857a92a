package chat

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAShortConversationStopsARunawaySoon(t *testing.T) {
	for source, want := range map[string]error{
		"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}":               errTooLong,
		"{% set ns = namespace(s='a') %}{% for i in range(99) %}{% set ns.s = ns.s + ns.s %}{% endfor %}": errTooLarge,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := render(source, oneMessage)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want.Error()) || spent > 32<<20 {
			t.Errorf("%s: got %v after %d bytes, want %v", source, err, spent, want)
		}
	}
}

// The base of the steps is left out, as it would hide a need that grows faster than the budget.
func TestPublishedTemplatesNeedHalfTheirBudget(t *testing.T) {
	const n = 200
	user, assistant := Message{Role: "user", Content: "a"}, Message{Role: "assistant", Content: "a"}
	call := ToolCall{ID: "call00000", Name: "f", Arguments: []byte(`{"a": [[1, 2], {"b": null}]}`)}
	calls := func(n int) []Message {
		result := Message{Role: "tool", Content: "a", ToolCallID: call.ID}
		return append([]Message{{Role: "assistant", ToolCalls: slices.Repeat([]ToolCall{call}, n)}}, slices.Repeat([]Message{result}, n)...)
	}
	var names, properties []string
	for i := range n {
		names, properties = append(names, fmt.Sprintf(`"%d"`, i)), append(properties, fmt.Sprintf(`"%d": {"type": "string"}`, i))
	}
	tool := `[{"type": "function", "function": {"name": "f", "description": "", "parameters": {"type": "object",
		"properties": {` + strings.Join(properties, ",") + `}, "required": [` + strings.Join(names, ",") + `]}}}]`
	requests := map[string]Request{
		"messages":   {Messages: slices.Repeat([]Message{user, assistant}, n/2)},
		"rounds":     {Messages: append([]Message{user}, slices.Repeat(calls(1), n/2)...)},
		"calls":      {Messages: append([]Message{user}, calls(n/2)...)},
		"parameters": {Messages: []Message{user}, Tools: []byte(tool)},
		"markers":    {Messages: []Message{user, {Role: "assistant", Content: strings.Repeat("<channel|>", 10*n)}}},
	}
	for file, source := range published(t) {
		template, err := compile(source, nil)
		check(t, err)
		template.budget = func(vars dict) budget {
			b := budgetFor(vars)
			return budget{(b.steps - baseSteps) / 2, b.bytes / 2}
		}
		for name, r := range requests {
			// Some templates refuse some of these for reasons of their own.
			_, err := template.Prompt(r)
			if text := fmt.Sprint(err); strings.Contains(text, errTooLong.Error()) || strings.Contains(text, errTooLarge.Error()) ||
				err != nil && strings.Contains(file, "gemma-4") {
				t.Errorf("%s, with many %s: %v", file, name, err)
			}
		}
	}
}
