package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"iter"

	"github.com/crown/crown/runtime/internal/chat/turn"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/sample"
)

// Event is the next piece of a reply. Exactly one of its fields is set.
type Event struct {
	Text      string    // more of the answer, as valid UTF-8
	Reasoning string    // more of the model's reasoning
	Call      *ToolCall // a whole call; calls come just before End
	Logprobs  *Logprobs // of the next token, if the request asks for them
	End       *End      // in the last event
}

// Logprob is a Token and the log of its probability, Logprob, before any sampler.
type Logprob = sample.Odds

// Logprobs is a generated token's [Logprob], and in Top those of the likeliest tokens, in order.
type Logprobs = sample.Score

// End is why a reply ended, and what it took.
type End struct {
	Reason StopReason
	Stop   string // the stop string, under [StopString]

	// The cached tokens, which the prefix cache had, are among the prompt's. A token that ends the reply counts as generated.
	PromptTokens, CachedTokens, GeneratedTokens int
}

// StopReason is why a reply ended.
type StopReason string

// The stop reasons.
const (
	StopEnd         StopReason = "end"          // the model ended its turn
	StopToolCalls   StopReason = "tool_calls"   // the model ended its turn, and waits for its calls' results
	StopString      StopReason = "stop_string"  // the reply reached one of [Params.Stop]
	StopMaxTokens   StopReason = "max_tokens"   // the reply has [Params.MaxTokens]
	StopContextFull StopReason = "context_full" // the context has no more room
)

// Generate streams the reply to a request. The last thing that it yields is an event with End, or else an error.
// To break out of the loop, or to cancel the context, ends the reply.
//
// Concurrent calls share forward passes and the prefix cache, and verify draft tokens several at a time. On the CPU none
// of that changes a result. A call waits while all of the model's [Options.Sequences] are open.
func (m *Model) Generate(ctx context.Context, r Request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		reply, err := m.submit(ctx, r)
		if err != nil {
			yield(Event{}, err)
			return
		}
		reader := replyReader{maxTokens: r.MaxTokens}
		for e, err := range reply.Events() {
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, event := range reader.read(e) {
				if err := cmp.Or(ctx.Err(), m.engine.Err()); err != nil { // the engine may be far ahead of the caller
					yield(Event{}, err)
					return
				}
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// A replyReader turns the engine's events into the caller's.
type replyReader struct {
	maxTokens int
	calls     []ToolCall
}

func (r *replyReader) read(e engine.Event) (events []Event) {
	if e.Score != nil && e.Token != engine.NoToken {
		events = append(events, Event{Logprobs: e.Score})
	}
	for _, d := range e.Deltas {
		switch d.Kind {
		case turn.Content:
			events = append(events, Event{Text: d.Text})
		case turn.Reasoning:
			events = append(events, Event{Reasoning: d.Text})
		case turn.Name:
			r.calls = append(r.calls, ToolCall{ID: "call_" + rand.Text(), Name: d.Text})
		case turn.Arguments:
			r.calls[d.Call].Arguments = append(r.calls[d.Call].Arguments, d.Text...)
		}
	}
	if e.End == nil {
		return events
	}
	end := &End{Reason: StopEnd, Stop: e.End.Stop, PromptTokens: e.End.Prompt, CachedTokens: e.End.Cached, GeneratedTokens: e.End.Generated}
	for _, call := range r.calls {
		if json.Valid(call.Arguments) { // the others were cut short, or have come out as text
			events, end.Reason = append(events, Event{Call: &call}), StopToolCalls
		}
	}
	switch {
	case e.End.Reason == engine.Stopped:
		end.Reason = StopString
	case e.End.Reason == engine.Length && e.End.Generated == r.maxTokens:
		end.Reason = StopMaxTokens
	case e.End.Reason == engine.Length:
		end.Reason = StopContextFull
	}
	return append(events, Event{End: end})
}
