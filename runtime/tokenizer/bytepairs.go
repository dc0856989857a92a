package tokenizer

import (
	"strings"
	"unicode/utf8"
)

// Byte-level BPE spells every byte as one visible character: the visible Latin-1 characters stand for themselves,
// and the other 68 bytes take the code points from U+0100 on, in order. runeToByte is -1 for other characters.
var byteToRune, runeToByte = func() (toRune [256]rune, toByte [256 + 68]int16) {
	spare := rune(256)
	for b := range toRune {
		r := rune(b)
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			toByte[b] = -1
			r = spare
			spare++
		}
		toRune[b], toByte[r] = r, int16(b)
	}
	return toRune, toByte
}()

func (l *loader) loadBytePairs() {
	pre, err := newPretokenizer(optional(l, "pre", "a string", l.meta.Text, ""))
	if err != nil {
		l.fail(err)
		return
	}
	l.pre, l.addBOS = pre, pre.addBOS
	for b, r := range byteToRune {
		l.byteIDs[b] = l.plain.find([]byte(string(r)))
	}
	l.loadMerges()
}

func (l *loader) loadMerges() {
	if _, ok := l.meta[keyPrefix+"merges"]; !ok {
		l.damaged("merges", "is missing")
	}
	merges := optional(l, "merges", "an array of strings", l.meta.Texts, nil)
	l.merges = newIndex(merges)
	for rank, m := range merges {
		if len(m) < 3 || strings.IndexByte(m[1:len(m)-1], ' ') < 0 {
			l.damaged("merges", "entry %d is %.40q, not two tokens with a space between", rank, m)
			return
		}
		l.merges.add(int32(rank))
	}
}

// bytePairs encodes each of the pre-tokenizer's words, joining first the pair that comes first among the merges.
func (e *encoder) bytePairs(text string) {
	split(e.pre.patterns, text, func(word string) {
		e.word = e.word[:0]
		for i := range len(word) {
			e.word = utf8.AppendRune(e.word, byteToRune[word[i]])
		}
		if e.pre.wholeWords {
			if id := e.plain.find(e.word); id != none {
				e.ids = append(e.ids, id)
				return
			}
		}
		e.merge(e.word, e.rank, e.symbol)
	})
}

func (e *encoder) rank(joined []byte, mid int) (float64, bool) {
	e.key = append(append(append(e.key[:0], joined[:mid]...), ' '), joined[mid:]...)
	rank := e.merges.find(e.key)
	return float64(rank), rank != none
}

func (e *encoder) symbol(symbol []byte) {
	if id := e.plain.find(symbol); id != none {
		e.ids = append(e.ids, id)
		return
	}
	for _, r := range string(symbol) {
		e.loneByte(byte(runeToByte[r]))
	}
}
