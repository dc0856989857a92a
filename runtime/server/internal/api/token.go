package api

import "github.com/crown/crown/runtime/tokenizer"

// AppendPiece appends a token's bytes, or a control token's spelling, as llama-server shows them.
func AppendPiece(dst []byte, tok *tokenizer.Tokenizer, id int32) []byte {
	if longer := tok.AppendPiece(dst, id); len(longer) > len(dst) {
		return longer
	}
	return append(dst, tok.Spelling(id)...)
}

// CheckToken refuses an id from a client that the model does not have.
func (c *Call) CheckToken(param string, id int32) error {
	if id < 0 || int(id) >= c.Engine.Vocab {
		return Invalid(param, "there is no token %d: the model has 0 to %d", id, c.Engine.Vocab-1)
	}
	return nil
}
