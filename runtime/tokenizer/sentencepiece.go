package tokenizer

import (
	"math"
	"slices"
	"strings"
)

// spaceMark is how SentencePiece writes a space.
const spaceMark = '▁'

// A spacePrefix says which stretches of text, between added tokens, get a space before them.
type spacePrefix uint8

const (
	never  spacePrefix = iota
	every              // as SentencePiece's dummy prefix
	always             // as Metaspace's scheme of that name: those that do not start with a space
	first              // as Metaspace's: the one that starts the text, unless it starts with a space
)

// prependSchemes are the values of tokenizer.ggml.prepend_scheme, a key that only Crown's conversions have.
var prependSchemes = map[string]spacePrefix{"every": every, "always": always, "first": first}

func (p spacePrefix) applies(stretch string, begun bool) bool {
	spaced := strings.HasPrefix(stretch, " ") || strings.HasPrefix(stretch, string(spaceMark))
	return p == every || p == always && !spaced || p == first && !spaced && !begun
}

func (l *loader) readSpacePrefix() {
	if !l.flag("add_space_prefix", true) {
		return
	}
	// Since Mistral made [INST] a token, its templates write the space after it themselves.
	scheme := "every"
	if id := slices.Index(l.tokens, "[INST]"); id >= 0 && l.kinds[id] == kindControl {
		scheme = "first"
	}
	scheme = optional(l, "prepend_scheme", "a string", l.meta.Text, scheme)
	l.spacePrefix = prependSchemes[scheme]
	if l.spacePrefix == never {
		l.damaged("prepend_scheme", "is %.40q, not every, always or first", scheme)
	}
}

func (l *loader) loadSentencePiece() {
	l.addBOS = true
	l.readSpacePrefix()
	l.findBytes()
	// Scores can only approximate a tokenizer.json, where not every pair that spells a token may join.
	if l.flag("use_merges", false) {
		l.loadMerges()
		return
	}
	l.scores = optional(l, "scores", "an array of floats", l.meta.Floats, nil)
	if len(l.scores) != len(l.tokens) {
		l.damaged("scores", "has %d entries for %d tokens", len(l.scores), len(l.tokens))
	}
	if id := slices.IndexFunc(l.scores, func(s float32) bool { return math.IsNaN(float64(s)) }); id >= 0 {
		l.damaged("scores", "is not a number for token %d", id)
	}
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
