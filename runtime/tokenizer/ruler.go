package tokenizer

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// A ruler holds, for each byte, the length of the longest token that has it, or 0 if encoding may drop the byte. A byte
// costs at least its share of that token. The longest token of all would say too little: it is a run of some hundred
// spaces or dashes, and a context of those is more than a request holds.
type ruler [256]int

func (t *Tokenizer) newRuler() *ruler {
	var longest ruler
	var piece []byte
	for id, spelling := range t.tokens { // a spelling is never shorter than the text that it stands for
		piece = append(t.AppendPiece(piece[:0], int32(id)), spelling...)
		for _, b := range piece {
			longest[b] = max(longest[b], len(spelling))
		}
	}
	for b := range longest {
		if t.algorithm != wordPiece && t.byteIDs[b] == none {
			longest[b] = 0
		}
	}
	return &longest
}

// LeastTokens returns a lower bound on the number of tokens in text, at a small part of what encoding it would cost.
// It lets a caller refuse a text that is far too long.
func (t *Tokenizer) LeastTokens(text string) (least int) {
	longest := t.ruler()
	if t.algorithm == wordPiece {
		// A user-defined token may hold several words, but no more than it has bytes.
		return countWords(text) / max(slices.Max(longest[:]), 1)
	}
	var counts [256]int
	for text = t.normalize(text); text != ""; {
		r, n := utf8.DecodeRuneInString(text)
		if len(t.lstrip)+len(t.rstrip) == 0 || !unicode.IsSpace(r) { // or else a token may absorb it
			for i := range n {
				counts[text[i]]++
			}
		}
		text = text[n:]
	}
	for b, n := range counts {
		if longest[b] > 0 {
			least += n / longest[b]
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
