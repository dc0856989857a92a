package grammar

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// FirstMark is a mark: one of the eight bytes from this one on, which UTF-8 never has. In a rule it stands for the one token
// that [NewVocabulary] was told has it, so no text can pass for that token.
const FirstMark = 0xf5

// IsMark reports whether b is a mark.
func IsMark(b byte) bool { return b >= FirstMark && b < FirstMark+8 }

// validMarked reports whether text is UTF-8 and marks.
func validMarked(text string) bool {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 && !IsMark(text[0]) {
			return false
		}
		text = text[size:]
	}
	return true
}

// fenced reads the byte opening, unless that is 0; then what m accepts, with no escapes; and then the byte closing,
// which must be in nothing that m accepts.
func fenced(b *budget, m machine, opening, closing byte) *automaton {
	var out machine
	if opening != 0 { // it counts as a character, like a quote
		out.add(b, state{edges: []edge{{rune(opening), rune(opening), 1}}})
	}
	first, inner := int32(len(out)), encode(b, m, bare).source
	for _, s := range inner {
		for i := range s.edges {
			s.edges[i].to += first
		}
		if s.final {
			s.edges, s.final = tidy(append(s.edges, edge{rune(closing), rune(closing), first + int32(len(inner))})), false
		}
		out.add(b, s)
	}
	out.add(b, state{final: true})
	return out.trimmed().table(b).widened()
}

// scalar writes a constant that has no parts.
func (c *compiler) scalar(value any) string {
	if text, ok := value.(string); ok && c.quote != "" {
		return c.quote + text + c.quote
	}
	return spell(value)
}

// name writes a listed property's name. Under [Batch.Quote] it has quotes only if it could be misread without them.
func (c *compiler) name(name string) string {
	odd := func(r rune) bool { return r < ' ' || strings.ContainsRune(`{}[],:"<`, r) }
	if c.quote == "" || name == "" || name != strings.Trim(name, " ") || strings.ContainsFunc(name, odd) {
		return c.scalar(name)
	}
	return name
}

// bareName accepts the names that a model may make up under [Batch.Quote].
var bareName = func() machine {
	letters := []edge{{'$', '$', 1}, {'-', '9', 1}, {'@', 'Z', 1}, {'_', '_', 1}, {'a', 'z', 1}, {0x80, unicode.MaxRune, 1}}
	return machine{{edges: letters}, {edges: letters, final: true}}
}()

// sortNames orders names as Jinja's dictsort does.
func sortNames(names []string) {
	slices.SortStableFunc(names, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
}
