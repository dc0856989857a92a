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

// Text returns the prompt for a person to read.
func (p Prompt) Text() string { return p.template.strip(p.marked) }

// Tokens start with one beginning-of-sequence token if the model wants it, whether or not the template writes it.
func (p Prompt) Tokens() []int32 {
	t := p.template
	ids := t.encode(p.marked, func() string {
		// If the template refuses the outline, it shows no assembled tokens, and they all stay text.
		outline, _ := t.render(p.request.outline())
		return outline
	})
	if bos, wanted := t.tok.BOS(); wanted && (len(ids) == 0 || ids[0] != bos) {
		ids = append([]int32{bos}, ids...)
	}
	return ids
}

// Encode returns the prompt's tokens, or ctx's error.
func (p Prompt) Encode(ctx context.Context) ([]int32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return p.Tokens(), nil
}

// Count returns the number of the prompt's tokens, or ctx's error.
func (p Prompt) Count(ctx context.Context) (int, error) {
	ids, err := p.Encode(ctx)
	return len(ids), err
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
