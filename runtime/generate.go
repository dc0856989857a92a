package runtime

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/kv"
	"github.com/crown/crown/runtime/internal/model"
	"github.com/crown/crown/runtime/internal/sample"
	"github.com/crown/crown/runtime/internal/stream"
	"github.com/crown/crown/runtime/internal/turn"
	"github.com/crown/crown/runtime/tokenizer"
)

// Message is one turn of a conversation. Its content stays text, whatever control tokens it spells.
type Message struct {
	Role    string // "system", "user" or "assistant"
	Content string
}

// Params says how to choose a reply's tokens and when to stop. The samplers have llama.cpp's meanings and order,
// and each is off at zero, so the zero value takes the likeliest token until the model ends its reply.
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
	Stop      []string // end it, and are left out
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

var (
	// ErrNoTemplate is what [Model.Chat] gives for a model without a chat template. Use [Model.Complete].
	ErrNoTemplate = chat.ErrNoTemplate
	// ErrContextFull ends a reply that has no more room.
	ErrContextFull = errors.New("the context is full")
)

// Chat streams the assistant's next turn, in pieces of valid UTF-8. An error is the last thing that it yields.
//
// A model's reasoning comes first, between <think> and </think>, whatever markers the model itself has for it. Such
// a reply may be sent back as it is.
//
// A reply takes one of the model's sequences, and waits for one if need be. It reads again only what differs from
// that sequence's last text, which changes no result.
func (m *Model) Chat(ctx context.Context, messages []Message, p Params) iter.Seq2[string, error] {
	return m.reply(ctx, p, func() (*turn.Plain, error) {
		template, err := m.template()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		var conversation []chat.Message
		for _, message := range messages {
			conversation = append(conversation, chat.Message{Role: message.Role, Content: message.Content})
		}
		return turn.NewPlain(template, conversation)
	})
}

// Complete is like [Model.Chat], but continues plain text with no template.
func (m *Model) Complete(ctx context.Context, prompt string, p Params) iter.Seq2[string, error] {
	return m.reply(ctx, p, func() (*turn.Plain, error) {
		return &turn.Plain{Prompt: m.tokenizer.Encode(prompt, tokenizer.Options{BOS: true})}, nil
	})
}

func (m *Model) reply(ctx context.Context, p Params, begin func() (*turn.Plain, error)) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if m.pooling != model.NoPooling {
			yield("", errEmbeds)
			return
		}
		t, err := begin()
		if err != nil {
			yield("", err)
			return
		}
		text, piece, listening := stream.New(p.Stop), []byte(nil), true
		send := func(chunk string) { listening = listening && (chunk == "" || yield(chunk, nil)) }
		err = m.generate(ctx, t.Prompt, p, func(token int32) bool {
			if t.IsMark(token) {
				send(t.Push(text.Flush(), token))
				return listening && text.Matched() == ""
			}
			piece = m.tokenizer.AppendPiece(piece[:0], token)
			chunk, stopped := text.Push(piece)
			send(t.Push(chunk, token))
			return listening && !stopped
		})
		if send(t.End(text.Flush())); listening && err != nil {
			yield("", err)
		}
	}
}

// generate calls emit with each new token until that returns false or the reply ends.
func (m *Model) generate(ctx context.Context, prompt []int32, p Params, emit func(token int32) bool) error {
	settings := p.sampler()
	if err := settings.Validate(); err != nil {
		return err
	}
	if p.MaxTokens < 0 {
		return fmt.Errorf("MaxTokens is %d, want 0 for no limit or more", p.MaxTokens)
	}
	s := &Sequence{model: m}
	select {
	case s.cache = <-m.idle:
		defer s.Close()
	case <-m.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	known := 0 // the prompt's last token is always read, for its logits
	for known < min(s.Len(), len(prompt)-1) && s.cache.Tokens[known] == prompt[known] {
		known++
	}
	s.Truncate(known)
	if turn := len(prompt) - kv.Opening; m.placement.Seats > 0 && turn > known && len(prompt) <= m.Context() { // the next turn resumes here
		if err := m.feed(ctx, []Input{{Sequence: s, Tokens: prompt[known:turn]}}, false, nil); err != nil {
			return err
		}
		known = turn
		s.Truncate(known)
	}

	var next [1]int32
	sampler, inputs := sample.New(settings, m.vocab), []Input{{Sequence: s, Tokens: prompt[known:]}}
	choose := func(_ place, row int) {
		if settings.Greedy() {
			next[0] = m.device.Best(row)
		} else {
			next[0] = sampler.Sample(m.device.Logits(row), s.cache.Tokens, 0, s.Len())
		}
	}
	for n := 1; ; n++ {
		if err := m.feed(ctx, inputs, settings.Greedy(), choose); err != nil {
			return err
		}
		if m.tokenizer.IsEnd(next[0]) || !emit(next[0]) || n == p.MaxTokens {
			return nil
		}
		if s.Len() == m.Context() {
			return fmt.Errorf("%w: it holds %d tokens", ErrContextFull, m.Context())
		}
		inputs[0].Tokens = next[:]
	}
}
