package turn

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/tokenizer"
)

// A hopelessError is an [engine.TooLongError] that was seen without tokenizing, so that its Prompt is a lower bound.
type hopelessError struct{ engine.TooLongError }

func (e hopelessError) Unwrap() error { return e.TooLongError }

func (e hopelessError) Error() string {
	return fmt.Sprintf("the prompt has at least %d tokens, and the context holds %d", e.Prompt, e.Context)
}

// CheckLength refuses a text that is far too long, at a small part of what tokenizing it would cost. The error wraps an
// [engine.TooLongError]. A text that fits the context always passes, and so may one that does not.
func (m *Maker) CheckLength(text string) error {
	if len(text) <= m.model.Context {
		return nil
	}
	return m.checkCount(m.ruler().leastTokens(text))
}

// checkMessages spares the template a conversation that cannot fit. A template may trim a text, and may take the
// reasoning out of an assistant's.
func (m *Maker) checkMessages(messages []chat.Message) error {
	least := 0
	for _, message := range messages {
		if message.Role != "assistant" {
			least += m.ruler().leastTokens(strings.TrimSpace(message.Content))
		}
	}
	return m.checkCount(least)
}

func (m *Maker) checkCount(leastTokens int) error {
	if leastTokens > m.model.Context {
		return hopelessError{engine.TooLongError{Prompt: leastTokens, Context: m.model.Context}}
	}
	return nil
}

// A ruler bounds a text's tokens from below. A byte is at least its share of the longest token that has it. The longest of
// all would say too little: it is a run of some hundred spaces or dashes, and a context of those is more than a request holds.
type ruler struct {
	longest   [256]int // in bytes; 0 if the tokenizer may drop the byte
	wordPiece bool
}

func newRuler(m engine.Model) *ruler {
	algorithm, _ := m.Meta.Text("tokenizer.ggml.model")
	r, tok := &ruler{wordPiece: algorithm == "bert"}, m.Tokenizer
	var piece []byte
	eatsSpace := false
	for id := range int32(tok.Len()) {
		spelling := tok.Spelling(id) // never shorter than the text that it stands for
		if piece = tok.AppendPiece(piece[:0], id); len(piece) == 0 {
			control, _, end := tok.NextControl(spelling + " ")
			eatsSpace = eatsSpace || control == id && end > len(spelling) // as Phi-3's do
		}
		piece = append(piece, spelling...)
		for _, b := range piece {
			r.longest[b] = max(r.longest[b], len(spelling))
		}
	}
	for b := range r.longest {
		alone := string([]byte{byte(b)})
		if !r.wordPiece && (eatsSpace && strings.TrimSpace(alone) == "" || len(tok.Encode(alone, tokenizer.Options{})) == 0) {
			r.longest[b] = 0
		}
	}
	return r
}

func (r *ruler) leastTokens(text string) (least int) {
	if r.wordPiece {
		// A user-defined token may hold several words, but no more than it has bytes.
		return countWords(text) / max(slices.Max(r.longest[:]), 1)
	}
	var counts [256]int
	for i := range len(text) {
		counts[text[i]]++
	}
	for b, n := range counts {
		if r.longest[b] > 0 {
			least += n / r.longest[b]
		}
	}
	return least
}

// countWords returns no more words than WordPiece finds. Bytes say nothing there: it drops white space and invisible
// characters, and any long word is one unknown token.
func countWords(text string) (n int) {
	inWord := false
	for _, c := range text {
		switch {
		case unicode.IsPunct(c), c < utf8.RuneSelf && unicode.IsSymbol(c), 0x4e00 <= c && c <= 0x9fff: // each is a word
			n, inWord = n+1, false
		case c == ' ' || c == '\t' || c == '\n' || c == '\r':
			inWord = false
		case !inWord && (unicode.IsLetter(c) || unicode.IsDigit(c)):
			n, inWord = n+1, true
		}
	}
	return n
}
