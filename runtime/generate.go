package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/chat/turn"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/sample"
	"github.com/crown/crown/runtime/tokenizer"
)

// Message is one turn of a conversation. Its content stays text, whatever control tokens it spells.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// Params says how to choose a reply's tokens and when to stop. The samplers have llama.cpp's meanings and order,
// and each is off at zero, so the zero value takes the likeliest token until the model ends its reply.
// To sample as the model's publisher intends, start from [Model.DefaultParams].
type Params struct {
	Temperature float64 // divides the logits
	TopK        int     // keeps this many of the likeliest tokens
	TopP        float64 // keeps the fewest tokens whose probabilities reach this sum
	MinP        float64 // keeps tokens at least this fraction as likely as the likeliest
	Seed        uint64  // with the position, decides each draw

	RepeatLastN      int     // how many tokens the penalties look back; -1 is all
	RepeatPenalty    float64 // divides such a token's logit
	FrequencyPenalty float64 // is taken from it for each use
	PresencePenalty  float64 // is taken from it once

	MaxTokens int      // ends the reply after this many
	Stop      []string // end it, and are left out; in a chat, they do not apply to the reasoning
}

func (p Params) sampler() sample.Params {
	if p.TopP == 0 {
		p.TopP = 1
	}
	return sample.Params{
		Temperature: p.Temperature, TopK: p.TopK, TopP: p.TopP, MinP: p.MinP, Seed: p.Seed, RepeatLastN: p.RepeatLastN,
		RepeatPenalty: p.RepeatPenalty, FrequencyPenalty: p.FrequencyPenalty, PresencePenalty: p.PresencePenalty,
	}
}

// DefaultParams returns the sampling values that the model's publisher chose, and llama.cpp's defaults for the rest.
// The error names a value that cannot be honoured, such as a sampler that Crown lacks. The Params then hold the others.
func (m *Model) DefaultParams() (Params, error) {
	p, err := sample.ModelDefaults(m.meta)
	if p.TopP == 0 { // it keeps one token there, and is off here
		p.TopK = 1
	}
	return Params{
		Temperature: p.Temperature, TopK: p.TopK, TopP: p.TopP, MinP: p.MinP, RepeatLastN: p.RepeatLastN, RepeatPenalty: p.RepeatPenalty,
	}, err
}

var (
	// ErrNoTemplate is what [Model.Chat] gives for a model without a chat template. Use [Model.Complete].
	ErrNoTemplate = chat.ErrNoTemplate
	// ErrContextFull ends a reply that has no more room.
	ErrContextFull = errors.New("the context is full")

	errNotUTF8 = errors.New("is not UTF-8 text: convert it to UTF-8")
)

// Chat streams the assistant's next turn, in pieces of valid UTF-8. An error is the last thing that it yields.
//
// A model's reasoning comes first, between <think> and </think>, whatever markers the model itself has for it. Where
// the reasoning itself spells the closing tag, that reads </think\>. Such a reply may be sent back as it is. Any other
// control token that does not end the reply appears as its spelling.
//
// A reply takes one of the model's sequences, and waits for one if need be. It reads again little of what that sequence's
// earlier replies have read, and verifies draft tokens several at a time. On the CPU neither changes a result.
func (m *Model) Chat(ctx context.Context, messages []Message, p Params) iter.Seq2[string, error] {
	return m.reply(ctx, p, func(r *engine.Request) (textOf, error) {
		template, err := m.template()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		var conversation []chat.Message
		for i, message := range messages {
			if !utf8.ValidString(message.Content) {
				return nil, fmt.Errorf("messages[%d] %w", i, errNotUTF8)
			}
			conversation = append(conversation, chat.Message{Role: message.Role, Content: message.Content})
		}
		t, err := turn.NewPlain(ctx, template, m.Context(), conversation, p.Stop)
		if err != nil {
			return nil, err
		}
		t.Fill(r)
		return t.Take, nil
	})
}

// Complete is like [Model.Chat], but continues plain text with no template, and leaves the model's own markers as they are.
func (m *Model) Complete(ctx context.Context, prompt string, p Params) iter.Seq2[string, error] {
	return m.reply(ctx, p, func(r *engine.Request) (_ textOf, err error) {
		if !utf8.ValidString(prompt) {
			return nil, fmt.Errorf("the prompt %w", errNotUTF8)
		}
		if err := turn.CheckLength(m.tokenizer, m.Context(), prompt); err != nil {
			return nil, err
		}
		r.Prompt, err = m.tokenizer.EncodeContext(ctx, prompt, tokenizer.Options{BOS: true})
		return func(e engine.Event) string { return e.Text }, err
	})
}

// textOf returns what an event adds to a reply.
type textOf func(engine.Event) string

// reply has begin give a request its prompt, and then streams the reply.
func (m *Model) reply(ctx context.Context, p Params, begin func(*engine.Request) (textOf, error)) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if m.pooling != arch.NoPooling {
			yield("", errEmbeds)
			return
		}
		if p.MaxTokens < 0 {
			yield("", fmt.Errorf("MaxTokens is %d, want 0 for no limit or more", p.MaxTokens))
			return
		}
		r := engine.Request{Sampling: p.sampler(), MaxTokens: cmp.Or(p.MaxTokens, engine.Unlimited), Stop: p.Stop}
		textOf, err := begin(&r)
		if err != nil {
			yield("", err)
			return
		}
		for e, err := range m.generate(ctx, r) {
			if err != nil {
				e.End = &engine.End{} // what was held back is not lost
			}
			if text := textOf(e); text != "" && !yield(text, nil) {
				return
			}
			if err == nil && e.End != nil && e.End.Reason == engine.Length && e.End.Generated != p.MaxTokens {
				err = fmt.Errorf("%w: it holds %d tokens", ErrContextFull, m.Context())
			}
			if err != nil {
				yield("", err)
				return
			}
		}
	}
}

// generate waits for a share of the cache, and has that share's engine make the reply.
func (m *Model) generate(ctx context.Context, r engine.Request) iter.Seq2[engine.Event, error] {
	return func(yield func(engine.Event, error) bool) {
		fail := func(err error) { yield(engine.Event{Token: engine.NoToken}, err) }
		select {
		case s := <-m.idle:
			defer func() { m.idle <- s }()
			if s.engine == nil {
				s.sequence, s.engine = nil, engine.NewLone(m.forEngine(s.layout))
			}
			s.engine.Events(ctx, r)(yield)
		case <-m.closed:
			fail(errClosed)
		case <-ctx.Done():
			fail(ctx.Err())
		}
	}
}
