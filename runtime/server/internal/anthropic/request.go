package anthropic

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/turn"
	"github.com/crown/crown/runtime/server/internal/api"
)

// request is the body of both routes.
type request struct {
	api.Sampling
	MaxTokens     *int            `json:"max_tokens"`
	StopSequences json.RawMessage `json:"stop_sequences"`
	Stream        bool            `json:"stream"`

	System     json.RawMessage `json:"system"`
	Messages   []message       `json:"messages"`
	Tools      []tool          `json:"tools"`
	ToolChoice *toolChoice     `json:"tool_choice"`

	// budget_tokens is passed over: Anthropic too takes it as a target, and max_tokens as the limit.
	Thinking *struct {
		Type    string `json:"type"`
		Display string `json:"display"`
	} `json:"thinking"`
	OutputConfig outputConfig `json:"output_config"`
	OutputFormat *format      `json:"output_format"` // where the beta had it

	// These ask for work on the server's side.
	Container         json.RawMessage   `json:"container"`
	Compaction        json.RawMessage   `json:"compaction"`
	MCPServers        []json.RawMessage `json:"mcp_servers"`
	ContextManagement struct {
		Edits []edit `json:"edits"`
	} `json:"context_management"`
}

type outputConfig struct {
	Format     *format         `json:"format"`
	Effort     string          `json:"effort"`
	TaskBudget json.RawMessage `json:"task_budget"`
}

type format struct {
	Type   string          `json:"type"`
	Schema json.RawMessage `json:"schema"`
}

type edit struct {
	Type string `json:"type"`
	Keep any    `json:"keep"`
}

// idle reports whether the edit changes nothing, like the one that Claude Code sends.
func (e edit) idle() bool {
	long, _ := e.Keep.(object)
	return e.Type == "clear_thinking_20251015" && (e.Keep == "all" || long["type"] == "all")
}

func given(field json.RawMessage) bool    { return len(field) > 0 && string(field) != "null" }
func isObject(field json.RawMessage) bool { return len(field) > 0 && field[0] == '{' }

// job returns what the request asks of the engine, with no prompt yet.
func (r *request) job(model gguf.Metadata) (job engine.Request, err error) {
	if r.MaxTokens == nil {
		return job, api.Invalid("max_tokens", "this field is required")
	}
	if *r.MaxTokens < 0 {
		return job, api.Invalid("max_tokens", "got %d, want 0 or more", *r.MaxTokens)
	}
	if job, err = r.Request(model); err != nil {
		return job, err
	}
	job.MaxTokens = *r.MaxTokens
	job.Stop, err = api.Stops("stop_sequences", r.StopSequences)
	return job, err
}

// turn returns the conversation, and what its next turn may be.
func (r *request) turn() (turn.Request, error) {
	t := turn.Request{Kwargs: object{}}
	for _, read := range []func(*turn.Request) error{r.refuse, r.readMessages, r.readTools, r.readChoice, r.readThinking, r.readFormat} {
		if err := read(&t); err != nil {
			return t, err
		}
	}
	return t, nil
}

func (r *request) refuse(*turn.Request) error {
	switch {
	case given(r.Container):
		return api.Invalid("container", "this server runs no code")
	case len(r.MCPServers) > 0:
		return api.Invalid("mcp_servers", "this server calls no other")
	case given(r.Compaction):
		return api.Invalid("compaction", "this server does not edit a conversation")
	case given(r.OutputConfig.TaskBudget):
		return api.Invalid("output_config.task_budget", "this is not supported: use max_tokens")
	}
	for i, e := range r.ContextManagement.Edits {
		if !e.idle() {
			return api.Invalid(fmt.Sprintf("context_management.edits.%d", i), "this server does not edit a conversation")
		}
	}
	return nil
}

// readThinking leaves it to the template if the request does not say.
func (r *request) readThinking(t *turn.Request) error {
	effort := r.OutputConfig.Effort
	for _, m := range r.Messages {
		effort = cmp.Or(m.OutputConfig.Effort, effort)
	}
	if effort != "" {
		t.Kwargs["reasoning_effort"] = effort
	}
	if r.Thinking == nil {
		return nil
	}
	switch r.Thinking.Type {
	case "enabled", "adaptive":
		t.Kwargs["enable_thinking"] = true
	case "disabled", "between_tools": // some of Anthropic's models take only the latter for "off"
		t.Kwargs["enable_thinking"] = false
	default:
		return api.Invalid("thinking.type", "got %.40q, want enabled, adaptive or disabled", r.Thinking.Type)
	}
	if d := r.Thinking.Display; d != "" && d != "summarized" && !r.hidesThinking() {
		return api.Invalid("thinking.display", "got %.40q, want summarized or omitted", d)
	}
	return nil
}

// hidesThinking is also true of "updates", which shows only notes on progress that no model here writes.
func (r *request) hidesThinking() bool {
	return r.Thinking != nil && (r.Thinking.Display == "omitted" || r.Thinking.Display == "updates")
}

func (r *request) readFormat(t *turn.Request) error {
	f, param := r.OutputConfig.Format, "output_config.format"
	if r.OutputFormat != nil {
		if f != nil {
			return api.Invalid("output_format", "give this or %s, not both", param)
		}
		f, param = r.OutputFormat, "output_format"
	}
	switch {
	case f == nil:
	case f.Type != "json_schema":
		return api.Invalid(param+".type", "got %.40q, want json_schema", f.Type)
	case !isObject(f.Schema):
		return api.Invalid(param+".schema", "want an object")
	default:
		t.Schema = f.Schema
	}
	return nil
}
