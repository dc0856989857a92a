package api

import (
	"github.com/crown/crown/runtime/internal/engine/stream"
	"github.com/crown/crown/runtime/tokenizer"
)

// AppendPiece appends a token as a reply shows it.
func AppendPiece(dst []byte, tok *tokenizer.Tokenizer, id int32) []byte {
	return stream.AppendPiece(dst, tok, id)
}

// CheckToken refuses an id from a client that the model does not have.
func (c *Call) CheckToken(param string, id int32) error {
	if id < 0 || int(id) >= c.Engine.Vocab {
		return Invalid(param, "there is no token %d: the model has 0 to %d", id, c.Engine.Vocab-1)
	}
	return nil
}
