package openai

import (
	"encoding/json"
	"reflect"

	"github.com/crown/crown/runtime/server/internal/api"
)

// A refusal is a field that would change the answer, and is not honoured.
type refusal struct {
	name string
	off  any    // the value with which it asks for nothing, besides null
	hint string // what to use in its place, if there is anything
}

var empty = []any{}

var refusals = []refusal{
	// OpenAI's.
	{"audio", nil, ""},
	{"modalities", []any{"text"}, ""},
	{"functions", empty, "tools"},
	{"function_call", "none", "tool_choice"},
	{"moderation", nil, ""},
	{"suffix", "", ""},
	{"verbosity", "medium", ""},
	{"web_search_options", nil, ""},

	// llama.cpp's.
	{"dry_multiplier", 0.0, ""},
	{"dynatemp_range", 0.0, ""},
	{"grammar", "", "response_format"},
	{"json_schema", nil, "response_format"},
	{"lora", empty, ""},
	{"min_keep", 0.0, ""},
	{"mirostat", 0.0, ""},
	{"n_predict", -1.0, "max_tokens"},
	{"n_probs", 0.0, "logprobs"},
	{"samplers", empty, ""},
	{"top_n_sigma", -1.0, ""},
	{"typical_p", 1.0, ""},
	{"xtc_probability", 0.0, ""},

	// vLLM's.
	{"add_generation_prompt", true, ""},
	{"allowed_token_ids", nil, "logit_bias"},
	{"bad_words", empty, "logit_bias"},
	{"chat_template", nil, ""},
	{"continue_final_message", false, ""},
	{"guided_choice", nil, "response_format"},
	{"guided_grammar", nil, "response_format"},
	{"guided_json", nil, "response_format"},
	{"guided_regex", nil, "response_format"},
	{"include_stop_str_in_output", false, ""},
	{"min_tokens", 0.0, ""},
	{"prompt_logprobs", nil, "echo and logprobs on /v1/completions"},
	{"repetition_penalty", 1.0, "repeat_penalty"},
	{"stop_token_ids", empty, "stop"},
	{"structured_outputs", nil, "response_format"},
	{"truncate_prompt_tokens", nil, ""},
	{"use_beam_search", false, ""},
}

// The fields of one generating route that the other would otherwise pass over.
var (
	notInChat        = []refusal{{"echo", false, "/v1/completions"}, {"best_of", 1.0, "n"}}
	notInCompletions = []refusal{{"tools", empty, "/v1/chat/completions"}, {"top_logprobs", 0.0, "logprobs"}}
)

// The first is llama.cpp's, and the others are vLLM's.
var notInEmbeddings = []refusal{{"embd_normalize", 2.0, ""}, {"normalize", true, ""}, {"add_special_tokens", true, "token ids"}}

// decode reads the body into a struct, unless it asks for what is refused: everywhere, or just here.
func decode(c *api.Call, v any, here []refusal) error {
	var fields map[string]json.RawMessage
	if err := c.Decode(&fields); err != nil {
		return err
	}
	for _, list := range [][]refusal{refusals, here} {
		for _, r := range list {
			var value any
			if field := fields[r.name]; absent(field) || json.Unmarshal(field, &value) == nil && reflect.DeepEqual(value, r.off) {
				continue
			}
			if r.hint != "" {
				return api.Invalid(r.name, "this is not supported: use %s", r.hint)
			}
			return api.Invalid(r.name, "this is not supported: leave it out")
		}
	}
	return c.Decode(v)
}
