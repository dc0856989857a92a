package openai

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/crown/crown/runtime/internal/engine/sample"
	"github.com/crown/crown/runtime/internal/engine/stream"
	"github.com/crown/crown/runtime/tokenizer"
)

// nameOf writes a token that has part of a character as `bytes:\xf0\x9f`, so that such tokens stay apart as JSON keys.
func nameOf(tok *tokenizer.Tokenizer, id int32) string {
	piece := stream.AppendPiece(nil, tok, id)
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

// A reply keeps its scores as the engine gave them, at 8 bytes for each of the likeliest tokens. Their names and maps take
// ten times that, so those exist for one token at a time, while it is being written as JSON.

type chatLogprobs struct {
	Content []chatScore `json:"content"`
	Refusal []chatScore `json:"refusal"` // always null
}

type chatScore struct {
	tok   *tokenizer.Tokenizer
	score *sample.Score
}

type tokenLogprob struct {
	Token   string         `json:"token"`
	Logprob float32        `json:"logprob"`
	Bytes   []int          `json:"bytes"`
	Top     []tokenLogprob `json:"top_logprobs,omitzero"` // nil within a Top
}

func (c chatScore) MarshalJSON() ([]byte, error) {
	tok, s := c.tok, c.score
	one := func(o sample.Odds) tokenLogprob {
		t := tokenLogprob{Token: nameOf(tok, o.Token), Logprob: o.Logprob}
		for _, b := range stream.AppendPiece(nil, tok, o.Token) {
			t.Bytes = append(t.Bytes, int(b))
		}
		return t
	}
	t := one(s.Odds)
	t.Top = make([]tokenLogprob, len(s.Top))
	for i, o := range s.Top {
		t.Top[i] = one(o)
	}
	return json.Marshal(t)
}

// A textScore is one token of a plain completion or of its prompt.
type textScore struct {
	score  *sample.Score // nil for the prompt's first
	token  int32
	offset int32 // in characters
}

// textLogprobs is in JSON the shape that plain completions have: four arrays with an entry for each token.
type textLogprobs struct {
	tok           *tokenizer.Tokenizer
	prompt, reply []textScore // the choices share the prompt's
}

func (l *textLogprobs) MarshalJSON() ([]byte, error) {
	all := slices.Concat(l.prompt, l.reply)
	arrays := struct {
		Tokens   []string    `json:"tokens"`
		Logprobs []*float32  `json:"token_logprobs"`
		Top      []likeliest `json:"top_logprobs"`
		Offsets  []int32     `json:"text_offset"`
	}{make([]string, len(all)), make([]*float32, len(all)), make([]likeliest, len(all)), make([]int32, len(all))}
	for i, s := range all {
		arrays.Tokens[i], arrays.Top[i], arrays.Offsets[i] = nameOf(l.tok, s.token), likeliest{l.tok, s.score}, s.offset
		if s.score != nil {
			arrays.Logprobs[i] = &s.score.Logprob
		}
	}
	return json.Marshal(arrays)
}

// likeliest is in JSON the likeliest tokens by name. The scored token is listed whether or not it is one of them.
type likeliest struct {
	tok   *tokenizer.Tokenizer
	score *sample.Score
}

func (l likeliest) MarshalJSON() ([]byte, error) {
	if l.score == nil {
		return []byte("null"), nil
	}
	top := map[string]float32{nameOf(l.tok, l.score.Token): l.score.Logprob}
	for _, o := range l.score.Top {
		// Two tokens may have one name. The likelier keeps it, since a harness takes the largest value for the greedy token's.
		name := nameOf(l.tok, o.Token)
		if known, found := top[name]; !found || o.Logprob > known {
			top[name] = o.Logprob
		}
	}
	return json.Marshal(top)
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
