package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// window is how many bytes of a word are merged at once. Merging takes some fifty times that in scratch.
const window = 4096

// word encodes what merges may join, with a space before it if prefixed.
func (e *encoder) word(word string, prefixed bool) {
	for size := window; !e.slide(word, prefixed, size); {
		size *= 4
	}
}

// slide merges a word a window at a time, with the result of merging it whole. It emits nothing and returns false if
// size is too small for that.
//
// A row of symbols is what merging makes of the whole word exactly when each two neighbours are what it makes of those
// two alone, because the first join across a boundary would also be made with only the two sides present. So each window
// starts with the last symbol kept from the one before, and must leave that symbol as it was. The last quarter of a
// window is never kept, as the text after it may change it.
func (e *encoder) slide(word string, prefixed bool, size int) bool {
	e.spelled = e.spelled[:0]
	if prefixed {
		e.spelled = utf8.AppendRune(e.spelled, spaceMark)
	}
	rest := e.spell(word, size)
	if e.wholeWords && rest == "" && utf8.RuneCount(e.spelled) == len(word) { // no byte was left out
		if id := e.plain.find(e.spelled); id != none {
			e.ids = append(e.ids, id)
			return true
		}
	}
	e.merge(e.spelled, e.cost)

	var held [][]int32 // the tokens of the windows so far
	if rest != "" {
		e.flush()
	}
	for rest != "" {
		if !e.alive() {
			return true
		}
		last := 0
		for e.next[last] < len(e.spelled) && e.next[e.next[last]] <= size-size/4 {
			last = e.next[last]
		}
		if last == 0 {
			return false
		}
		e.symbols(last)
		held, e.ids = append(held, slices.Clone(e.ids)), e.ids[:0]

		shared := e.next[last] - last
		e.spelled = append(e.spelled[:0], e.spelled[last:]...)
		rest = e.spell(rest, size)
		e.merge(e.spelled, e.cost)
		if e.next[0] != shared {
			return false
		}
	}
	for _, e.ids = range held {
		e.flush()
	}
	e.symbols(len(e.spelled))
	return true
}

// spell appends text to e.spelled as the vocabulary writes it, until that has size bytes, and returns the rest.
func (e *encoder) spell(text string, size int) (rest string) {
	for text != "" && len(e.spelled) < size {
		n := 1
		switch b := text[0]; {
		case e.algorithm == bytePairs:
			if e.byteIDs[b] != none { // or else its neighbours meet, and may merge
				e.spelled = utf8.AppendRune(e.spelled, byteToRune[b])
			}
		case b == ' ':
			e.spelled = utf8.AppendRune(e.spelled, spaceMark)
		default:
			_, n = utf8.DecodeRuneInString(text)
			e.spelled = append(e.spelled, text[:n]...)
		}
		text = text[n:]
	}
	return text
}

// cost prices a join by its rank among the merges or, in a vocabulary without them, by the score of its result.
func (e *encoder) cost(joined []byte, mid int) (float64, bool) {
	if e.scores == nil {
		e.key = append(append(append(e.key[:0], joined[:mid]...), ' '), joined[mid:]...)
		rank := e.merges.find(e.key)
		return float64(rank), rank != none
	}
	id := e.plain.find(joined)
	if id == none {
		return 0, false
	}
	return -float64(e.scores[id]), true
}

// symbols appends the tokens of the merged symbols in e.spelled[:end]. A symbol that is no token falls back to bytes.
func (e *encoder) symbols(end int) {
	for at := 0; at < end; at = e.next[at] {
		symbol := e.spelled[at:e.next[at]]
		switch id := e.plain.find(symbol); {
		case id != none:
			e.ids = append(e.ids, id)
		case e.algorithm == bytePairs:
			for _, r := range string(symbol) {
				e.loneByte(byte(runeToByte[r]))
			}
		case string(symbol) == string(spaceMark):
			e.loneByte(' ')
		default:
			for _, b := range symbol {
				e.loneByte(b)
			}
		}
	}
}

func (e *encoder) loneByte(b byte) {
	if id := e.byteIDs[b]; id != none {
		e.ids = append(e.ids, id)
	}
}
