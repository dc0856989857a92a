package tokenizer

import (
	"context"
	"strings"
	"unicode"
)

// Options says how [Tokenizer.Encode] treats a text. The zero value encodes it as plain text and adds nothing.
type Options struct {
	// BOS adds what the model asks for around a prompt: usually a beginning-of-sequence token or nothing, and for
	// a few models an end-of-sequence token. With WordPiece they are [CLS] and [SEP].
	BOS bool
	// Special turns the spellings of control tokens into those tokens. Leave it off for text from a user.
	Special bool
	// Continues says that the text follows a control token in a longer one. Some vocabularies put a space only at
	// the very start of a text.
	Continues bool
}

// Encode returns the tokens of text.
//
// A byte that the vocabulary cannot spell becomes SentencePiece's unknown token. Byte-level BPE leaves it out, as the
// tokenizers that such models were trained with do.
func (t *Tokenizer) Encode(text string, opts Options) []int32 {
	ids, _ := t.EncodeContext(context.Background(), text, opts) // this context is never done
	return ids
}

// EncodeContext is like [Tokenizer.Encode], but stops with ctx's error when ctx is done.
func (t *Tokenizer) EncodeContext(ctx context.Context, text string, opts Options) ([]int32, error) {
	ids := make([]int32, 0, len(text)/4+2)
	err := t.Stream(ctx, text, opts, func(batch []int32) error {
		ids = append(ids, batch...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// Stream passes the tokens of text to emit, a batch at a time, and stops with ctx's or emit's first error. emit must not
// keep a batch. Besides a normalized copy of the text, where one is needed, Stream holds the tokens of one word; to
// SentencePiece and Gemma 4, all the text between two added tokens is one word.
func (t *Tokenizer) Stream(ctx context.Context, text string, opts Options, emit func(batch []int32) error) error {
	e := encoder{Tokenizer: t, ctx: ctx, emit: emit, begun: opts.Continues}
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
	e.flush()
	return e.err
}

// batchSize is how many tokens gather before they are emitted.
const batchSize = 1024

// An encoder holds one Stream call's state and scratch.
type encoder struct {
	*Tokenizer
	ctx   context.Context
	emit  func([]int32) error
	err   error
	ids   []int32 // not yet emitted
	begun bool    // some of the text has been encoded

	merger
	spelled, key []byte
}

// alive reports whether anyone still wants the tokens.
func (e *encoder) alive() bool {
	if e.err == nil {
		e.err = e.ctx.Err()
	}
	return e.err == nil
}

func (e *encoder) flush() {
	if e.alive() && len(e.ids) > 0 {
		e.err = e.emit(e.ids)
	}
	e.ids = e.ids[:0]
}

// proceed is called between words. It emits a full batch, and reports whether to go on.
func (e *encoder) proceed() bool {
	if len(e.ids) >= batchSize {
		e.flush()
	}
	return e.err == nil
}

// around emits the tokens that m finds in text, and hands the stretches between them to rest.
func (e *encoder) around(m *matcher, text string, rest func(string)) {
	for text != "" && e.proceed() {
		id, start, end := e.match(m, text)
		if stretch := e.TrimBefore(id, text[:start]); stretch != "" {
			rest(stretch)
		}
		if id != none {
			e.ids = append(e.ids, id)
		}
		text, e.begun = text[end:], true
	}
}

// text encodes a stretch that holds no control token.
func (e *encoder) text(text string) {
	e.around(&e.defined, text, func(raw string) {
		e.around(&e.normalized, e.normalize(raw), e.words)
	})
}

// words encodes a normalized stretch that holds no added token.
func (e *encoder) words(text string) {
	switch e.algorithm {
	case sentencePiece, characterPairs:
		e.word(text, e.spacePrefix.applies(text, e.begun))
	case bytePairs:
		for text != "" && e.proceed() {
			n := e.pre.word(text)
			e.word(text[:n], false)
			text = text[n:]
		}
	case wordPiece:
		e.wordPiece(text)
	}
}

// NextControl finds the first spelling of a control token in text, the longest if several start together. The token
// stands for text[start:end], which in some vocabularies includes the white space after it. With none, id is -1.
func (t *Tokenizer) NextControl(text string) (id int32, start, end int) {
	return t.match(&t.controls, text)
}

func (t *Tokenizer) match(m *matcher, text string) (id int32, start, end int) {
	id, start, end = m.find(text)
	if t.rstrip[id] {
		end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
	}
	return id, start, end
}

// TrimBefore returns the text that comes before a token, less any white space at its end that the token absorbs.
func (t *Tokenizer) TrimBefore(id int32, text string) string {
	if t.lstrip[id] {
		return strings.TrimRightFunc(text, unicode.IsSpace)
	}
	return text
}
