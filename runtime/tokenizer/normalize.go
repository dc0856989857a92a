package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalize returns text as the model's normalizer leaves it.
func (t *Tokenizer) normalize(text string) string {
	switch {
	case t.algorithm == wordPiece:
		return t.normalizeBERT(text)
	case t.composes:
		return compose(text)
	}
	return text
}

// normalizeBERT drops invisible characters and bytes that are not UTF-8, and then accents and case if the model has none.
func (t *Tokenizer) normalizeBERT(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	var c converter
	var parts []byte
	for _, r := range text {
		switch {
		case r == utf8.RuneError, r != '\t' && r != '\n' && r != '\r' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co):
			continue
		case unicode.IsSpace(r):
			out.WriteByte(' ')
			continue
		case t.stripAccents && r >= utf8.RuneSelf:
			parts = append(parts[:0], c.convert(norm.NFD, r)...)
		default:
			parts = utf8.AppendRune(parts[:0], r)
		}
		for _, r := range string(parts) {
			switch {
			case t.stripAccents && unicode.Is(unicode.Mn, r):
			case t.lowercase && r == 'İ': // the one letter whose lower case is two
				out.WriteString("i\u0307")
			case t.lowercase:
				out.WriteRune(unicode.ToLower(r))
			default:
				out.WriteRune(r)
			}
		}
	}
	return out.String()
}

// A converter normalizes a character or two without allocating, as [norm.Form.Append] would for each call.
type converter struct {
	iter    norm.Iter
	in, out []byte
}

// convert's result is valid until the next call.
func (c *converter) convert(form norm.Form, runes ...rune) []byte {
	c.in, c.out = c.in[:0], c.out[:0]
	for _, r := range runes {
		c.in = utf8.AppendRune(c.in, r)
	}
	for c.iter.Init(form, c.in); !c.iter.Done(); {
		c.out = append(c.out, c.iter.Next()...)
	}
	return c.out
}

// graphemeJoiner is what package norm inserts after 30 marks or Korean vowels in a row, to bound its buffer.
const graphemeJoiner = "\u034f"

// compose returns text in NFC, with nothing inserted.
func compose(text string) string {
	if composed := norm.NFC.String(text); strings.Count(composed, graphemeJoiner) == strings.Count(text, graphemeJoiner) {
		return composed
	}
	var out strings.Builder
	out.Grow(len(text))
	c := composer{runes: make([]classed, 0, len(text))} // a mark of two bytes may part into two
	for i, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD"): // a byte that is not UTF-8 composes with nothing
			c.flush(&out)
			out.WriteByte(text[i])
		case norm.NFC.PropertiesString(text[i:]).BoundaryBefore():
			c.flush(&out)
			fallthrough
		default:
			c.decompose(r)
		}
	}
	c.flush(&out)
	return out.String()
}

// A composer follows Unicode Standard Annex 15 on a segment of any length.
type composer struct {
	converter
	runes []classed
}

// A classed is a character below its canonical combining class.
type classed uint32

func (c classed) class() uint8 { return uint8(c >> 24) }
func (c classed) rune() rune   { return rune(c & 0xffffff) }

// flush writes the segment so far, and begins another.
func (c *composer) flush(out *strings.Builder) {
	c.reorder()
	for _, r := range c.recompose() {
		out.WriteRune(r.rune())
	}
	c.runes = c.runes[:0]
}

func (c *composer) decompose(r rune) {
	parts := c.convert(norm.NFD, r)
	for i, r := range string(parts) {
		c.runes = append(c.runes, classed(norm.NFD.Properties(parts[i:]).CCC())<<24|classed(r))
	}
}

// reorder sorts each run of marks by class.
func (c *composer) reorder() {
	for rest := c.runes; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(r classed) bool { return r.class() == 0 })
		if n < 0 {
			n = len(rest)
		}
		slices.SortStableFunc(rest[:n], func(a, b classed) int { return cmp.Compare(a.class(), b.class()) })
		rest = rest[min(n+1, len(rest)):]
	}
}

// recompose joins each character to the last starter, unless a character of its class or a higher one is between them.
func (c *composer) recompose() []classed {
	kept, starter := c.runes[:0], none
	for _, r := range c.runes {
		if last := len(kept) - 1; starter != none && (last == starter || kept[last].class() < r.class()) {
			pair := c.convert(norm.NFC, kept[starter].rune(), r.rune())
			if joined, n := utf8.DecodeRune(pair); n == len(pair) {
				kept[starter] = classed(joined)
				continue
			}
		}
		if r.class() == 0 {
			starter = len(kept)
		}
		kept = append(kept, r)
	}
	return kept
}
