package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// longestWord is in characters. BERT calls a longer word unknown, which also bounds the search for its pieces.
const longestWord = 100

// ideographs are the blocks whose characters BERT takes one to a word. U+2B820 to U+2B91F are left out, as in
// Hugging Face's tokenizers.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{{Lo: 0x3400, Hi: 0x4dbf, Stride: 1}, {Lo: 0x4e00, Hi: 0x9fff, Stride: 1}, {Lo: 0xf900, Hi: 0xfaff, Stride: 1}},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1}, {Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1}, {Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

// frameWordPiece takes [CLS] and [SEP] as the tokens around a text. Older files name neither as such.
func (l *loader) frameWordPiece() {
	l.bos = l.id("bos_token_id", int(l.id("cls_token_id", 101)))
	l.eos = l.id("seperator_token_id", int(l.id("eos_token_id", 102))) // GGUF's spelling
}

func (l *loader) loadWordPiece() {
	l.lowercase = l.flag("normalizer.lowercase", true)
	l.stripAccents = l.flag("normalizer.strip_accents", l.lowercase)
	l.unknown = l.id("unknown_token_id", 100)
	l.addBOS, l.addEOS = true, true
	switch {
	case l.bos == none:
		l.damaged("bos_token_id", "is missing")
	case l.eos == none:
		l.damaged("seperator_token_id", "is missing")
	case l.unknown == none:
		l.damaged("unknown_token_id", "is missing")
	}
}

// wordPiece cuts normalized text at spaces and around each punctuation mark and ideograph.
func (e *encoder) wordPiece(text string) {
	for text != "" && e.proceed() {
		n := strings.IndexFunc(text, endsWord)
		switch {
		case n < 0:
			n = len(text)
		case n == 0:
			_, n = utf8.DecodeRuneInString(text)
		}
		if word := text[:n]; word != " " {
			e.pieces(word)
		}
		text = text[n:]
	}
}

func endsWord(r rune) bool {
	return r == ' ' || unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) || unicode.Is(ideographs, r)
}

// pieces covers a word with the longest tokens from the left, or else with the unknown token alone. Where BERT puts
// "##" before a piece that goes on with a word, GGUF puts "▁" before one that starts it.
func (e *encoder) pieces(word string) {
	if utf8.RuneCountInString(word) > longestWord {
		e.ids = append(e.ids, e.unknown)
		return
	}
	start := len(e.ids)
	for prefix := string(spaceMark); word != ""; prefix = "" {
		id, n := int32(none), len(word)
		if prefix == "" && strings.HasPrefix(word, string(spaceMark)) {
			n = utf8.RuneLen(spaceMark) // the text's own "▁" starts no word
		}
		e.spelled = append(append(e.spelled[:0], prefix...), word[:n]...)
		for ; n > 0; n-- {
			if id = e.plain.find(e.spelled[:len(prefix)+n]); id != none {
				break
			}
		}
		if id == none {
			e.ids = append(e.ids[:start], e.unknown)
			return
		}
		e.ids, word = append(e.ids, id), word[n:]
	}
}
