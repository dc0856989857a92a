package chat

import (
	"context"
	"strings"
)

// A Prompt is a rendered conversation that still knows which of its text is the template's.
type Prompt struct {
	template *Template
	request  Request
	marked   string
}

// Prompt renders a conversation.
func (t *Template) Prompt(req Request) (Prompt, error) {
	marked, err := t.render(req)
	return Prompt{t, req, marked}, err
}

// Text returns the prompt for a person to read. Tokenizing it would lose the difference between a control token and its
// spelling in a message; use [Prompt.Encode] for that.
func (p Prompt) Text() string { return p.template.strip(p.marked) }

// Encode returns the prompt's tokens, or ctx's error.
func (p Prompt) Encode(ctx context.Context) (ids []int32, err error) {
	err = p.stream(ctx, func(batch []int32) { ids = append(ids, batch...) })
	return ids, err
}

// Count returns the number of the prompt's tokens without keeping them, or ctx's error.
func (p Prompt) Count(ctx context.Context) (n int, err error) {
	err = p.stream(ctx, func(batch []int32) { n += len(batch) })
	return n, err
}

// stream starts with one beginning-of-sequence token if the template writes it, or the model wants it regardless.
func (p Prompt) stream(ctx context.Context, emit func([]int32)) error {
	t := p.template
	bos, _ := t.tok.BOS()
	owed := t.tok.ChatBOS()
	outline := func() string {
		// If the template refuses the outline, it shows no assembled tokens, and they all stay text.
		text, _ := t.render(p.request.outline())
		return text
	}
	err := t.encode(ctx, p.marked, outline, func(batch []int32) error {
		if owed && batch[0] != bos {
			emit([]int32{bos})
		}
		owed = false
		emit(batch)
		return nil
	})
	if owed {
		emit([]int32{bos})
	}
	return err
}

// Before returns what is ahead of the first s, which must spell no control token.
func (p Prompt) Before(s string) (ahead Prompt, found bool) {
	p.marked, _, found = strings.Cut(p.marked, s)
	return p, found
}

// Add returns the prompt with a caller's text after it.
func (p Prompt) Add(text string) Prompt {
	p.marked += p.template.distrust(text)
	return p
}

// AddMarkup is Add for text that stands in for the template's, and so may spell control tokens.
func (p Prompt) AddMarkup(text string) Prompt {
	p.marked += p.template.trust(text)
	return p
}
