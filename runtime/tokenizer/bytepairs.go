package tokenizer

import (
	"slices"
	"strings"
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
	name := optional(l, "pre", "a string", l.meta.Text, "")
	pre, err := findPretokenizer(name)
	if err != nil {
		l.fail(err)
		return
	}
	l.pre, l.addBOS = pre, pre.addBOS
	l.wholeWords = l.flag("ignore_merges", pre.wholeWords)
	l.composes = l.flag("normalizer.nfc", slices.Contains(composing, name))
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
