package ptxsim

import (
	"fmt"
	"strconv"
	"strings"
	"text/scanner"
	"unicode/utf8"
)

// A lexer splits text into words, such as ld.global.f32, %r1 and 0x10, and single marks.
type lexer struct {
	scanner scanner.Scanner
	token   string // the one that comes next, or "" at the end
	line    int    // the line of the last token taken
}

func (l *lexer) start(text string) {
	l.scanner.Init(strings.NewReader(text))
	l.scanner.Mode = scanner.ScanIdents | scanner.ScanComments | scanner.SkipComments
	l.scanner.IsIdentRune = func(r rune, _ int) bool { return r < utf8.RuneSelf && inWord(byte(r)) }
	l.scanner.Error = func(_ *scanner.Scanner, message string) { l.fail("%s", message) }
	l.line = 1
	l.advance()
}

func inWord(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '.' || c == '%' || c == '_' || c == '$'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func (l *lexer) fail(format string, args ...any) {
	panic(fault{fmt.Errorf("line %d: %s", l.line, fmt.Sprintf(format, args...))})
}

func (l *lexer) advance() {
	l.scanner.Scan()
	l.token = l.scanner.TokenText()
}

func (l *lexer) next() string {
	token := l.token
	if token == "" {
		l.fail("the text ends too soon")
	}
	l.line = l.scanner.Line
	l.advance()
	return token
}

func (l *lexer) accept(token string) bool {
	return l.token == token && l.next() != ""
}

func (l *lexer) expect(want string) {
	if got := l.next(); got != want {
		l.fail("expected %q, found %q", want, got)
	}
}

// name takes an identifier.
func (l *lexer) name() string {
	word := l.next()
	if !inWord(word[0]) || isDigit(word[0]) || strings.Contains(word, ".") {
		l.fail("expected a name, found %q", word)
	}
	return word
}

// word takes a name or a number, with its sign.
func (l *lexer) word() string {
	sign := ""
	if l.accept("-") {
		sign = "-"
	}
	word := l.next()
	if !inWord(word[0]) {
		l.fail("expected an operand, found %q", word)
	}
	return sign + word
}

// integer reads a literal as C does (4.5.1), and returns its 64 bits.
func (l *lexer) integer(word string) int64 {
	digits, negative := strings.CutPrefix(word, "-")
	n, err := strconv.ParseUint(strings.TrimSuffix(digits, "U"), 0, 64)
	if err != nil || strings.ContainsAny(digits, "_oO") {
		l.fail("expected an integer, found %q", word)
	}
	if negative {
		return -int64(n)
	}
	return int64(n)
}

// count takes an integer from 1 to most.
func (l *lexer) count(what string, most int) int {
	n := l.integer(l.word())
	if n < 1 || n > int64(most) {
		l.fail("%s is %d, not from 1 to %d", what, n, most)
	}
	return int(n)
}
