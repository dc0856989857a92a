package turn

import (
	"encoding/json"
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

// maxNesting is encoding/json's limit, and so that of whoever reads the arguments next.
const maxNesting = 10000

// A scanner checks one JSON object or string as it arrives, which encoding/json cannot do without blocking. It is
// lenient in one thing: a control character in a string, as models write a line break, is escaped.
type scanner struct {
	text    []byte // what it has accepted, for the caller to drain
	tokens  int    // how many have begun
	done    bool
	closers []byte // of the open objects and arrays

	next   expectation
	empty  bool   // the innermost of those has only just opened
	atom   []byte // an unfinished number, true, false or null
	quoted bool   // in a string
	escape bool   // after a backslash
	digits int    // still to come after \u
}

type expectation uint8

const (
	aValue expectation = iota
	aKey
	aColon
	aComma
)

// scan reads up to the value's end or its first wrong byte, and returns how far that is.
func (s *scanner) scan(text string) (n int, ok bool) {
	for ; n < len(text) && !s.done; n++ {
		b := text[n]
		switch {
		case s.quoted && b < ' ' && !s.escape && s.digits == 0:
			s.text = append(s.text, grammar.Escape(text[n:n+1])...)
		case s.quoted && s.inString(b), !s.quoted && s.outside(b):
			s.text = append(s.text, b)
		default:
			return n, false
		}
	}
	return n, true
}

func among(set string, b byte) bool { return strings.IndexByte(set, b) >= 0 }

func (s *scanner) inString(b byte) bool {
	switch {
	case s.digits > 0:
		s.digits--
		return among("0123456789abcdefABCDEF", b)
	case s.escape:
		if s.escape = false; b == 'u' {
			s.digits = 4
		}
		return among(`"\/bfnrtu`, b)
	case b == '"':
		s.quoted, s.done = false, len(s.closers) == 0
	}
	s.escape = b == '\\'
	return true
}

func (s *scanner) outside(b byte) bool {
	if len(s.atom) > 0 {
		if !among(blanks+",]}", b) {
			s.atom = append(s.atom, b)
			return among("0123456789+-.Eaelrsu", b)
		}
		if !json.Valid(s.atom) {
			return false
		}
		s.atom = s.atom[:0]
	}
	if among(blanks, b) {
		return true
	}
	depth, empty := len(s.closers), s.empty
	switch s.empty = false; {
	case depth > 0 && b == s.closers[depth-1] && (empty || s.next == aComma):
		s.closers, s.next, s.done = s.closers[:depth-1], aComma, depth == 1
	case s.next == aComma && b == ',' && s.closers[depth-1] == '}':
		s.next = aKey
	case s.next == aComma && b == ',', s.next == aColon && b == ':':
		s.next = aValue
	case s.next == aKey && b == '"':
		s.quoted, s.next = true, aColon
	case s.next != aValue:
		return false
	case b == '"':
		s.quoted, s.next = true, aComma
	case b == '{' && depth < maxNesting:
		s.closers, s.next, s.empty = append(s.closers, '}'), aKey, true
	case b == '[' && depth > 0 && depth < maxNesting:
		s.closers, s.empty = append(s.closers, ']'), true
	case among("0123456789-tfn", b) && depth > 0:
		s.atom, s.next = append(s.atom, b), aComma
	default:
		return false
	}
	s.tokens++
	return true
}

func quote(text string) string { return `"` + grammar.Escape(text) + `"` }
