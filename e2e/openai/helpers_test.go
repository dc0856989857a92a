// Package openai_test drives the server with OpenAI's own client.
package openai_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

const key = "sesame"

const tools = `[{"type": "function", "function": {"name": "weather", "parameters": {"type": "object",
	"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"], "additionalProperties": false}}},
	{"type": "function", "function": {"name": "clock"}}]`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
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
