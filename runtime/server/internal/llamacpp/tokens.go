package llamacpp

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/crown/crown/runtime/server/internal/api"
	"github.com/crown/crown/runtime/tokenizer"
)

func tokenize(c *api.Call) error {
	r := struct {
		Content      json.RawMessage `json:"content"`
		AddSpecial   bool            `json:"add_special"`
		ParseSpecial bool            `json:"parse_special"`
		WithPieces   bool            `json:"with_pieces"`
	}{ParseSpecial: true}
	if err := c.Decode(&r); err != nil {
		return err
	}
	ids, err := encode(c, r.Content, tokenizer.Options{BOS: r.AddSpecial, Special: r.ParseSpecial})
	if err != nil {
		return err
	}
	if !r.WithPieces {
		return c.JSON(object{"tokens": ids})
	}
	type token struct {
		ID    int32 `json:"id"`
		Piece piece `json:"piece"`
	}
	tokens := make([]token, len(ids))
	for i, id := range ids {
		tokens[i] = token{id, api.AppendPiece(nil, c.Engine.Tokenizer, id)}
	}
	return c.JSON(object{"tokens": tokens})
}

// encode reads a string, or an array of strings and ids. Only a string that comes first gets what the model adds.
func encode(c *api.Call, content json.RawMessage, o tokenizer.Options) ([]int32, error) {
	var parts []json.RawMessage
	switch {
	case len(content) == 0:
	case content[0] == '"':
		parts = append(parts, content)
	case content[0] != '[' || json.Unmarshal(content, &parts) != nil:
		return nil, api.Invalid("content", "want a string, or an array of strings and token ids")
	}
	ids := []int32{}
	for i, part := range parts {
		var text string
		var id *int32
		switch {
		case part[0] == '"' && json.Unmarshal(part, &text) == nil:
			ids = append(ids, c.Engine.Tokenizer.Encode(text, o)...)
		case json.Unmarshal(part, &id) == nil && id != nil:
			if err := c.CheckToken("content", *id); err != nil {
				return nil, err
			}
			ids = append(ids, *id)
		default:
			return nil, api.Invalid(fmt.Sprintf("content[%d]", i), "want a string or a token id")
		}
		o.BOS = false
	}
	return ids, nil
}

// A piece is a string in JSON, or its bytes as numbers if it is only part of a character.
type piece []byte

func (p piece) MarshalJSON() ([]byte, error) {
	if utf8.Valid(p) {
		return json.Marshal(string(p))
	}
	numbers := make([]int, len(p))
	for i, b := range p {
		numbers[i] = int(b)
	}
	return json.Marshal(numbers)
}

// detokenize joins the pieces, as llama-server does, so the space that SentencePiece puts before a text stays.
func detokenize(c *api.Call) error {
	var r struct {
		Tokens []*int32 `json:"tokens"` // pointers, or null would pass for 0
	}
	if err := c.Decode(&r); err != nil {
		return err
	}
	var text []byte
	for i, id := range r.Tokens {
		if id == nil {
			return api.Invalid(fmt.Sprintf("tokens[%d]", i), "got null, want a token id")
		}
		if err := c.CheckToken("tokens", *id); err != nil {
			return err
		}
		// A few bytes of a request can stand for a long piece.
		if text = api.AppendPiece(text, c.Engine.Tokenizer, *id); len(text) > api.MaxBody {
			return api.Invalid("tokens", "the text is over %d bytes", api.MaxBody)
		}
	}
	return c.JSON(object{"content": string(text)})
}
