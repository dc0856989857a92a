package tokenizer

import (
	"math"
	"slices"
	"unicode/utf8"
)

// spaceMark is how SentencePiece writes a space.
const spaceMark = '▁'

func (l *loader) loadSentencePiece() {
	l.addBOS = true
	l.spacePrefix = l.flag("add_space_prefix", true)
	l.scores = optional(l, "scores", "an array of floats", l.meta.Floats, nil)
	if len(l.scores) != len(l.tokens) {
		l.damaged("scores", "has %d entries for %d tokens", len(l.scores), len(l.tokens))
	}
	if id := slices.IndexFunc(l.scores, func(s float32) bool { return math.IsNaN(float64(s)) }); id >= 0 {
		l.damaged("scores", "is not a number for token %d", id)
	}
	l.findBytes()
}

// loadCharacterPairs reads Gemma 4's vocabulary, which is spelled like SentencePiece's but ranks its merges.
func (l *loader) loadCharacterPairs() {
	l.loadMerges()
	l.findBytes()
}

// findBytes finds the tokens that stand in for a character that the vocabulary lacks.
func (l *loader) findBytes() {
	unknown := l.id("unknown_token_id", slices.Index(l.kinds, kindUnknown))
	for b := range l.byteIDs {
		if l.byteIDs[b] = l.plain.find([]byte{byte(b)}); l.byteIDs[b] == none {
			l.byteIDs[b] = unknown
		}
	}
	for id, k := range slices.Backward(l.kinds) {
		if k == kindByte {
			b, _ := parseByteToken(l.tokens[id])
			l.byteIDs[b] = int32(id)
		}
	}
}

// sentencePiece encodes text as one word, joining first the pair that makes the token with the highest score.
func (e *encoder) sentencePiece(text string) {
	e.characters(text, func(joined []byte, _ int) (float64, bool) {
		id := e.plain.find(joined)
		if id == none {
			return 0, false
		}
		return -float64(e.scores[id]), true
	})
}

// characterPairs encodes text as one word, joining first the pair that comes first among the merges.
func (e *encoder) characterPairs(text string) { e.characters(text, e.rank) }

func (e *encoder) characters(text string, cost func(joined []byte, mid int) (float64, bool)) {
	e.word = e.word[:0]
	if e.spacePrefix {
		e.word = utf8.AppendRune(e.word, spaceMark)
	}
	for i := range len(text) {
		if text[i] == ' ' {
			e.word = utf8.AppendRune(e.word, spaceMark)
		} else {
			e.word = append(e.word, text[i])
		}
	}
	e.merge(e.word, cost, func(symbol []byte) {
		if id := e.plain.find(symbol); id != none {
			e.ids = append(e.ids, id)
			return
		}
		if string(symbol) == string(spaceMark) {
			e.loneByte(' ')
			return
		}
		for _, b := range symbol {
			e.loneByte(b)
		}
	})
}

func (e *encoder) loneByte(b byte) {
	if id := e.byteIDs[b]; id != none {
		e.ids = append(e.ids, id)
	}
}
