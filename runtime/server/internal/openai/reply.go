package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/server/internal/api"
)

// An envelope is a whole reply, or one chunk of a stream.
type envelope struct {
	ID      string       `json:"id"`
	Object  string       `json:"object"`
	Created int64        `json:"created"`
	Model   string       `json:"model"`
	Choices []any        `json:"choices"`
	Usage   any          `json:"usage,omitempty"`
	Timings *api.Timings `json:"timings,omitempty"`
}

// A choice follows one continuation, in its route's shape.
type choice interface {
	// take returns the piece that an event adds to a stream, or nil.
	take(engine.Event) any
	// whole returns the pieces joined, after the last event.
	whole() any
}

// A reply answers one call, which has a request for each of its prompts, all with the same number of choices.
type reply struct {
	*api.Call
	*Generating
	head    envelope
	choices []choice // by prompt, and then by choice

	ended int
	total engine.End // the sums of the counts, with each prompt once, and the longest of the times
}

func newReply(c *api.Call, g *Generating, idPrefix, object string) *reply {
	return &reply{Call: c, Generating: g, head: envelope{ID: api.NewID(idPrefix), Object: object, Created: time.Now().Unix(), Model: c.Alias}}
}

// serve submits all requests before it reads any, so that they share passes, and a refusal still has its own status.
func (r *reply) serve(requests ...engine.Request) error {
	var running []*engine.Reply
	for _, request := range requests {
		one, err := r.Submit(request)
		if err != nil {
			return err
		}
		defer one.Cancel()
		running = append(running, one)
	}
	for i, one := range running {
		n := requests[i].Choices
		if err := r.follow(one, r.choices[i*n:][:n], requests[i].PromptScores); err != nil {
			return err
		}
	}
	r.Count(r.total.Prompt, r.total.Cached, r.total.Generated)
	last := r.head
	last.Choices, last.Timings, last.Usage = []any{}, new(api.TimingsOf(r.total)), map[string]any{
		"prompt_tokens": r.total.Prompt, "completion_tokens": r.total.Generated, "total_tokens": r.total.Prompt + r.total.Generated,
		"prompt_tokens_details": map[string]int{"cached_tokens": r.total.Cached},
	}
	if !r.Stream {
		return r.sendWhole(last)
	}
	if r.StreamOptions.IncludeUsage {
		if err := r.Event("", last); err != nil {
			return err
		}
	}
	return r.Event("", api.Done{})
}

// sendWhole writes the choices into an envelope that has none, one at a time. With log-probabilities their JSON together
// may be hundreds of megabytes.
func (r *reply) sendWhole(e envelope) error {
	const contentType, opening = "application/json", `"choices":[`
	frame, err := json.Marshal(e)
	if err != nil {
		return err
	}
	at := bytes.Index(frame, []byte(opening)) + len(opening) // a string would have those quotes escaped
	before := frame[:at]
	for _, c := range r.choices {
		data, err := json.Marshal(c.whole())
		if err != nil {
			return err
		}
		if err := cmp.Or(r.Send(contentType, before), r.Send(contentType, data)); err != nil {
			return err
		}
		before = []byte(",")
	}
	return r.Send(contentType, append(frame[at:], '\n'))
}

// follow reads one prompt's events. Only choice 0 brings the prompt's scores, so with wait the others are held until it has.
func (r *reply) follow(one *engine.Reply, choices []choice, wait bool) error {
	var held []engine.Event
	for e, err := range one.Events() {
		switch {
		case err != nil:
			return err
		case wait && e.Choice != 0:
			held = append(held, e)
			continue
		}
		for _, e := range append([]engine.Event{e}, held...) {
			if err := r.tell(choices[e.Choice], e); err != nil {
				return err
			}
		}
		held, wait = nil, false
	}
	return nil
}

func (r *reply) tell(c choice, e engine.Event) error {
	if end, total := e.End, &r.total; end != nil {
		r.ended++
		if e.Choice == 0 {
			total.Prompt, total.Cached = total.Prompt+end.Prompt, total.Cached+end.Cached
		}
		total.Generated, total.Drafted, total.Accepted = total.Generated+end.Generated, total.Drafted+end.Drafted, total.Accepted+end.Accepted
		total.Prefill, total.Decode = max(total.Prefill, end.Prefill), max(total.Decode, end.Decode)
	}
	piece := c.take(e)
	if piece == nil || !r.Stream {
		return nil
	}
	chunk := r.head
	chunk.Choices = []any{piece}
	if r.StreamOptions.IncludeUsage {
		chunk.Usage = json.RawMessage("null")
	} else if r.ended == len(r.choices) {
		chunk.Timings = new(api.TimingsOf(r.total))
	}
	return r.Event("", chunk)
}

// finishReason is nil until a choice's last event.
func finishReason(e engine.Event) *string {
	switch {
	case e.End == nil:
		return nil
	case e.End.Reason == engine.Length:
		return new("length")
	}
	return new("stop")
}
