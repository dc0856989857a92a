// Package tokenizer converts between text and a model's token ids, from the vocabulary in a GGUF file.
//
// It implements SentencePiece (tokenizer.ggml.model "llama"), byte-level BPE ("gpt2"), Gemma 4's BPE over characters
// ("gemma4") and WordPiece ("bert"). Text is any bytes, valid UTF-8 or not. Only WordPiece normalizes it: white space,
// invisible characters, unknown words and usually case and accents are lost, so its ids do not decode to the same text.
//
// Two kinds of token are matched by their spelling before the rest is merged. Control tokens, such as <|im_end|>,
// frame a conversation: text yields one only under [Options.Special], and they decode to nothing. User-defined
// tokens, such as <think>, are ordinary text that the vocabulary keeps whole.
package tokenizer

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Tokenizer is one model's vocabulary and rules. It is safe for concurrent use.
type Tokenizer struct {
	algorithm algorithm
	tokens    []string // as the file spells them
	kinds     []kind
	plain     index      // the tokens that merging may produce
	byteIDs   [256]int32 // the token for a lone byte, or none
	controls  matcher
	defined   matcher // user-defined tokens

	bos, eos       int32
	addBOS, addEOS bool
	ends           []int32
	ruler          func() *ruler
	suppressed     []int32
	eatsSpace      map[int32]bool // tokens that absorb the white space after them

	scores      []float32     // SentencePiece's
	spacePrefix bool          // a space goes before each stretch of text
	merges      index         // either BPE's: "left right", by rank
	pre         *pretokenizer // byte-level BPE's

	// WordPiece only.
	unknown                 int32
	lowercase, stripAccents bool
}

// An algorithm is a value of tokenizer.ggml.model.
type algorithm string

const (
	sentencePiece  algorithm = "llama"
	bytePairs      algorithm = "gpt2"
	characterPairs algorithm = "gemma4"
	wordPiece      algorithm = "bert"
)

// none stands for a token that the vocabulary lacks.
const none = -1

// Options says how [Tokenizer.Encode] treats a text. The zero value encodes it as plain text and adds nothing.
type Options struct {
	// BOS adds what the model asks for around a prompt: usually a beginning-of-sequence token or nothing, and for
	// a few models an end-of-sequence token. With WordPiece they are [CLS] and [SEP].
	BOS bool
	// Special turns the spellings of control tokens into those tokens. Leave it off for text from a user.
	Special bool
}

// Len returns the number of tokens. Ids run from 0 to Len()-1.
func (t *Tokenizer) Len() int { return len(t.tokens) }

// BOS returns the beginning-of-sequence token, or -1, and whether the model wants it before every prompt.
func (t *Tokenizer) BOS() (id int32, wanted bool) { return t.bos, t.addBOS }

// EOS returns the end-of-sequence token, or -1. Use [Tokenizer.IsEnd] to decide when to stop generating.
func (t *Tokenizer) EOS() int32 { return t.eos }

// IsEnd reports whether id ends a generation: the end of the sequence, of a turn or of a message.
func (t *Tokenizer) IsEnd(id int32) bool { return slices.Contains(t.ends, id) }

// Suppressed returns, in ascending order, the tokens that the model must never generate. Do not change the slice.
func (t *Tokenizer) Suppressed() []int32 { return t.suppressed }

// Spelling returns the vocabulary's own string for id, such as "<s>", "▁the" or "Ġthe", or "" if there is no such id.
func (t *Tokenizer) Spelling(id int32) string {
	if id < 0 || int(id) >= len(t.tokens) {
		return ""
	}
	return t.tokens[id]
}

// NextControl finds the first spelling of a control token in text, the longest if several start together. The token
// stands for text[start:end], which in some vocabularies includes the white space after it. With none, id is -1.
func (t *Tokenizer) NextControl(text string) (id int32, start, end int) {
	return t.match(&t.controls, text)
}

func (t *Tokenizer) match(m *matcher, text string) (id int32, start, end int) {
	id, start, end = m.find(text)
	if t.eatsSpace[id] {
		end = len(text) - len(strings.TrimLeft(text[end:], " \t\n\v\f\r"))
	}
	return id, start, end
}

// Encode returns the tokens of text.
//
// A byte that the vocabulary cannot spell becomes SentencePiece's unknown token, and is left out under byte-level
// BPE, as in the tokenizers that such models were trained with.
func (t *Tokenizer) Encode(text string, opts Options) []int32 {
	e := encoder{Tokenizer: t, ids: make([]int32, 0, len(text)/4+2)}
	if opts.BOS && t.addBOS {
		e.ids = append(e.ids, t.bos)
	}
	if opts.Special {
		e.around(&t.controls, text, e.text)
	} else {
		e.text(text)
	}
	if opts.BOS && t.addEOS {
		e.ids = append(e.ids, t.eos)
	}
	return e.ids
}

// EncodeContext is like [Tokenizer.Encode], but stops with ctx's error when ctx is done.
func (t *Tokenizer) EncodeContext(ctx context.Context, text string, opts Options) ([]int32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return t.Encode(text, opts), nil
}

// An encoder holds one Encode call's output and scratch.
type encoder struct {
	*Tokenizer
	ids []int32
	merger
	word, key []byte
}

// around emits the tokens that m finds in text, and hands the stretches between them to rest.
func (e *encoder) around(m *matcher, text string, rest func(string)) {
	for text != "" {
		id, start, end := e.match(m, text)
		if start > 0 {
			rest(text[:start])
		}
		if id != none {
			e.ids = append(e.ids, id)
		}
		text = text[end:]
	}
}

func (e *encoder) text(text string) {
	switch e.algorithm {
	case sentencePiece:
		e.around(&e.defined, text, e.sentencePiece)
	case bytePairs:
		e.around(&e.defined, text, e.bytePairs)
	case characterPairs:
		e.around(&e.defined, text, e.characterPairs)
	case wordPiece:
		e.around(&e.defined, text, e.wordPiece)
	}
}

// AppendPiece appends the bytes that id stands for, which may be only part of a UTF-8 sequence. It appends nothing
// for a control token or an id outside the vocabulary, and allocates only if dst must grow.
func (t *Tokenizer) AppendPiece(dst []byte, id int32) []byte {
	if id < 0 || int(id) >= len(t.tokens) {
		return dst
	}
	s := t.tokens[id]
	switch t.kinds[id] {
	case kindDefined:
		return append(dst, s...)
	case kindByte:
		b, _ := parseByteToken(s)
		return append(dst, b)
	case kindNormal:
		for s != "" {
			r, size := utf8.DecodeRuneInString(s)
			switch {
			case t.pre == nil && r == spaceMark:
				dst = append(dst, ' ')
			case t.pre != nil && int(r) < len(runeToByte) && runeToByte[r] >= 0:
				dst = append(dst, byte(runeToByte[r]))
			default:
				dst = append(dst, s[:size]...)
			}
			s = s[size:]
		}
	}
	return dst
}

// Decode undoes [Tokenizer.Encode], leaving out control tokens. It differs from joining the pieces in that it takes
// back the space that SentencePiece puts before a text, so use [Tokenizer.AppendPiece] for a continuation.
// SentencePiece and Gemma 4 cannot tell their own "▁" from a space, and return a space for both. WordPiece returns
// the normalized words and punctuation marks that it knows, with a space between each two.
func (t *Tokenizer) Decode(ids []int32) string {
	var out []byte
	fresh := true // a stretch of text starts here, so Encode gave it a space
	for _, id := range ids {
		if id < 0 || int(id) >= len(t.tokens) {
			continue
		}
		n, k := len(out), t.kinds[id]
		out = t.AppendPiece(out, id)
		prefixed := t.spacePrefix && fresh || t.algorithm == wordPiece && n == 0
		if prefixed && k != kindDefined && len(out) > n && out[n] == ' ' {
			out = append(out[:n], out[n+1:]...)
		}
		fresh = k == kindControl || k == kindDefined
	}
	return string(out)
}
