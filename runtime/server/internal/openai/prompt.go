package openai

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/sample"
	"github.com/crown/crown/runtime/internal/engine/stream"
	"github.com/crown/crown/runtime/server/internal/api"
	"github.com/crown/crown/runtime/tokenizer"
)

// A prompt is one of a plain completion's, and is shared by its choices.
type prompt struct {
	text   string
	tokens []int32
	scored []textScore
}

// readPrompts reads a plain completion's. Each is to have n choices.
func readPrompts(c *api.Call, field json.RawMessage, n int) (all []*prompt, _ error) {
	items, paramOf, err := splitTexts("prompt", field)
	if err != nil {
		return nil, err
	}
	if len(items)*n > choiceLimit(c) {
		return nil, api.Invalid("prompt", "%d prompts make %d choices, and a request may have %d", len(items), len(items)*n, choiceLimit(c))
	}
	for i, item := range items {
		// The caller is writing the template here, so a control token's spelling is that token.
		p, err := readPrompt(c, paramOf(i), item, "", tokenizer.Options{BOS: true, Special: true})
		if err != nil {
			return nil, err
		}
		if item[0] == '[' {
			p.text = spell(c.Engine.Tokenizer, p.tokens)
		}
		all = append(all, p)
	}
	return all, nil
}

// splitTexts takes a string, an array of token ids, or an array of either. paramOf names an item in errors.
func splitTexts(param string, field json.RawMessage) (items []json.RawMessage, paramOf func(int) string, err error) {
	if absent(field) {
		return nil, nil, api.Invalid(param, "it is missing")
	}
	if inner := bytes.TrimSpace(field[1:]); field[0] != '[' || inner[0] != '"' && inner[0] != '[' {
		return []json.RawMessage{field}, func(int) string { return param }, nil
	}
	err = api.Unmarshal(param, field, &items)
	return items, func(i int) string { return fmt.Sprintf("%s[%d]", param, i) }, err
}

// readPrompt puts a prefix before a string. It gives no text for token ids.
func readPrompt(c *api.Call, param string, item json.RawMessage, prefix string, o tokenizer.Options) (*prompt, error) {
	p := &prompt{}
	tooLong := func(tokens int) error {
		return fmt.Errorf("%s: %w", param, engine.TooLongError{Prompt: tokens, Context: c.Engine.Context})
	}
	switch {
	case item[0] == '"':
		if err := api.Unmarshal(param, item, &p.text); err != nil {
			return nil, err
		}
		p.text = prefix + p.text
		if err := c.Turns.CheckLength(p.text); err != nil {
			return nil, fmt.Errorf("%s: %w", param, err)
		}
		var err error
		if p.tokens, err = c.Engine.Tokenizer.EncodeContext(c.R.Context(), p.text, o); err != nil {
			return nil, err
		}
	case item[0] != '[' || bytes.Contains(item, []byte("null")): // which would be read as token 0
		return nil, api.Invalid(param, "want a string or an array of token ids")
	default:
		if n := 1 + bytes.Count(item, []byte(",")); n > c.Engine.Context { // before millions of them are decoded
			return nil, tooLong(n)
		}
		if err := api.Unmarshal(param, item, &p.tokens); err != nil {
			return nil, err
		}
	}
	// The engine checks these too, but cannot name the field.
	if len(p.tokens) == 0 {
		return nil, api.Invalid(param, "it has no tokens")
	}
	if len(p.tokens) > c.Engine.Context {
		return nil, tooLong(len(p.tokens))
	}
	if err := c.Engine.CheckTokens(p.tokens...); err != nil {
		return nil, api.Invalid(param, "%v", err)
	}
	return p, nil
}

// spell is [tokenizer.Tokenizer.Decode] with the control tokens written out, and with only whole characters.
func spell(tok *tokenizer.Tokenizer, tokens []int32) string {
	var text strings.Builder
	from := 0
	for i, id := range tokens {
		if len(tok.AppendPiece(nil, id)) == 0 {
			text.WriteString(tok.Decode(tokens[from:i]) + tok.Spelling(id))
			from = i + 1
		}
	}
	return string([]rune(text.String() + tok.Decode(tokens[from:])))
}

// score needs the scores, of the tokens after the first, only when it is first called.
func (p *prompt) score(tok *tokenizer.Tokenizer, scores []sample.Score) {
	if p.scored == nil {
		p.scored = make([]textScore, len(p.tokens))
		for i, offset := range p.offsets(tok) {
			p.scored[i] = textScore{token: p.tokens[i], offset: int32(offset)}
			if i > 0 {
				p.scored[i].score = &scores[i-1]
			}
		}
	}
}

// offsets finds each token's first character in the text. The tokens do not simply join to it: a tokenizer may add a
// control token or a space, read "▁" as a space, and drop white space or bytes that it cannot spell.
func (p *prompt) offsets(tok *tokenizer.Tokenizer) (all []int) {
	const mostDropped = 64 // bytes in a row
	plain := strings.NewReplacer("▁", " ").Replace
	var at counter
	rest := plain(p.text)
	pass := func(n int) {
		at.push([]byte(rest[:n]))
		rest = rest[n:]
	}
	for _, id := range p.tokens {
		piece := plain(string(stream.AppendPiece(nil, tok, id)))
		if !strings.HasPrefix(rest, piece) {
			piece = strings.TrimPrefix(piece, " ")
		}
		start := strings.Index(rest[:min(len(rest), mostDropped+len(piece))], piece)
		if start < 0 || start > 0 && len(all) == 0 && len(tok.AppendPiece(nil, id)) == 0 { // it is not the text's own
			start, piece = 0, ""
		}
		pass(start)
		all = append(all, at.characters)
		pass(len(piece))
	}
	return all
}
