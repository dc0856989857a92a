package stream

import "github.com/crown/crown/runtime/tokenizer"

// AppendPiece appends a token's bytes, or a control token's spelling, so that nothing that a model writes vanishes.
func AppendPiece(dst []byte, tok *tokenizer.Tokenizer, id int32) []byte {
	if longer := tok.AppendPiece(dst, id); len(longer) > len(dst) {
		return longer
	}
	return append(dst, tok.Spelling(id)...)
}
