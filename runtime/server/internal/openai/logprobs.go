package openai

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/crown/crown/runtime/internal/sample"
	"github.com/crown/crown/runtime/internal/stream"
	"github.com/crown/crown/runtime/server/internal/api"
	"github.com/crown/crown/runtime/tokenizer"
)

// nameOf writes a token that has part of a character as `bytes:\xf0\x9f`, so that such tokens stay apart as JSON keys.
func nameOf(tok *tokenizer.Tokenizer, id int32) string {
	piece := api.AppendPiece(nil, tok, id)
	if utf8.Valid(piece) {
		return string(piece)
	}
	var name strings.Builder
	name.WriteString("bytes:")
	for _, b := range piece {
		fmt.Fprintf(&name, `\x%02x`, b)
	}
	return name.String()
}

type chatLogprobs struct {
	Content []tokenLogprob `json:"content"`
	Refusal []tokenLogprob `json:"refusal"` // always null
}

type tokenLogprob struct {
	Token   string         `json:"token"`
	Logprob float32        `json:"logprob"`
	Bytes   []int          `json:"bytes"`                 // null for a control token, which adds none to the text
	Top     []tokenLogprob `json:"top_logprobs,omitzero"` // nil within a Top
}

func chatScore(tok *tokenizer.Tokenizer, s sample.Score) tokenLogprob {
	one := func(o sample.Odds) tokenLogprob {
		t := tokenLogprob{Token: nameOf(tok, o.Token), Logprob: o.Logprob}
		for _, b := range tok.AppendPiece(nil, o.Token) {
			t.Bytes = append(t.Bytes, int(b))
		}
		return t
	}
	t := one(s.Odds)
	t.Top = make([]tokenLogprob, len(s.Top))
	for i, o := range s.Top {
		t.Top[i] = one(o)
	}
	return t
}

// textLogprobs is the shape that plain completions have: four arrays with an entry for each token.
type textLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []*float32           `json:"token_logprobs"`
	Top      []map[string]float32 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"` // in characters
}

func newTextLogprobs() *textLogprobs {
	return &textLogprobs{[]string{}, []*float32{}, []map[string]float32{}, []int{}}
}

// add takes a token, whose score may be nil. It is listed with the likeliest, whether or not it is one of them.
func (l *textLogprobs) add(tok *tokenizer.Tokenizer, id int32, s *sample.Score, offset int) {
	if s != nil {
		id = s.Token // an event does not name a token that ends the reply
	}
	name := nameOf(tok, id)
	var logprob *float32
	var top map[string]float32
	if s != nil {
		logprob, top = new(s.Logprob), map[string]float32{name: s.Logprob}
		for _, o := range s.Top {
			// Two tokens may have one name. The likelier keeps it, since a harness takes the largest value for the greedy token's.
			other := nameOf(tok, o.Token)
			if known, found := top[other]; !found || o.Logprob > known {
				top[other] = o.Logprob
			}
		}
	}
	l.join(&textLogprobs{[]string{name}, []*float32{logprob}, []map[string]float32{top}, []int{offset}})
}

func (l *textLogprobs) join(more *textLogprobs) {
	l.Tokens, l.Logprobs = append(l.Tokens, more.Tokens...), append(l.Logprobs, more.Logprobs...)
	l.Top, l.Offsets = append(l.Top, more.Top...), append(l.Offsets, more.Offsets...)
}

// A counter counts the whole characters in bytes that may be cut anywhere, as a reply's text has them.
type counter struct {
	characters int
	buffer     stream.Buffer
}

func (c *counter) push(piece []byte) {
	text, _ := c.buffer.Push(piece)
	c.characters += utf8.RuneCountInString(text)
}
