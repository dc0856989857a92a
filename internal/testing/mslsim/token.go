package mslsim

import (
	"fmt"
	"strings"
)

// A token is a name, a number, "::", a whole preprocessor line, or one other character.
type token struct {
	text     string
	line, at int
}

func (t token) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s", t.line, fmt.Sprintf(format, args...))
}

func (t token) end() int { return t.at + len(t.text) }

func (t token) isName() bool { return t.text != "" && isLetter(t.text[0]) }

func (t token) isNumber() bool { return startsNumber(t.text) }

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func startsNumber(s string) bool {
	return s != "" && isDigit(s[0]) || len(s) > 1 && s[0] == '.' && isDigit(s[1])
}

type tokens []token

// get returns an empty token, on the nearest line, for an index past either end.
func (ts tokens) get(i int) token {
	switch {
	case len(ts) == 0 || i < 0:
		return token{line: 1}
	case i >= len(ts):
		return token{line: ts[len(ts)-1].line}
	}
	return ts[i]
}

// match reports whether the tokens from i on have these texts, of which "" matches any.
func (ts tokens) match(i int, texts ...string) bool {
	for j, text := range texts {
		if got := ts.get(i + j).text; got == "" || text != "" && got != text {
			return false
		}
	}
	return true
}

// find returns the index of the first token with this text from i on, or the length.
func (ts tokens) find(i int, text string) int {
	for i < len(ts) && ts[i].text != text {
		i++
	}
	return i
}

func tokenize(source string) (tokens, error) {
	ts, line := make(tokens, 0, len(source)/4), 1
	for at := 0; at < len(source); {
		rest, size, keep := source[at:], 1, true
		here := token{line: line}
		switch c := rest[0]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
			keep = false
		case c == '#' || strings.HasPrefix(rest, "//"):
			text, _, _ := strings.Cut(rest, "\n")
			if text = strings.TrimRight(text, " \t\r"); strings.HasSuffix(text, `\`) || strings.Contains(text, "\r") {
				return nil, here.errorf("a backslash or carriage return hides where this line ends")
			}
			if size, keep = len(text), c == '#'; keep {
				text, _, _ = strings.Cut(text, "//")
				size = len(text)
			}
		case strings.HasPrefix(rest, "/*"):
			text, _, closed := strings.Cut(rest[2:], "*/")
			if size, keep = len(text)+4, false; !closed {
				return nil, here.errorf("the comment does not end")
			}
		case strings.HasPrefix(rest, "::"):
			size = 2
		case isLetter(c) || startsNumber(rest):
			size = wordLength(rest)
		case !strings.Contains("()[]{}<>+-*/%&|^~!=?:;,.", rest[:1]):
			return nil, here.errorf("the character %q is outside the subset", rest[:1])
		}
		if keep {
			ts = append(ts, token{rest[:size], line, at})
		}
		line += strings.Count(rest[:size], "\n")
		at += size
	}
	return ts, nil
}

// wordLength measures a name, or a number as the preprocessor does.
func wordLength(s string) int {
	number := startsNumber(s)
	for i := 1; i < len(s); i++ {
		c, before := s[i], s[i-1]|0x20
		sign := (c == '+' || c == '-') && (before == 'e' || before == 'p')
		if inside := isLetter(c) || isDigit(c) || number && (c == '.' || sign); !inside {
			return i
		}
	}
	return len(s)
}
