package tokenizer

import (
	"cmp"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The pre-tokenizers are published as regular expressions. The standard library's engine has no lookahead, and a
// backtracking one takes tens of bytes for each character of a long run, so the few shapes are matched by hand. Each
// function returns the length of the match at the start of a text, or 0.

// A class is a set of kinds of character.
type class uint8

const (
	upper    class = 1 << iota // \p{Lu} and \p{Lt}
	lower                      // \p{Ll}
	caseless                   // \p{Lm} and \p{Lo}
	mark                       // \p{M}
	number                     // \p{N}
	newline                    // \r and \n
	blank                      // the rest of \s
	symbol                     // all else, including a byte that is not UTF-8

	letter = upper | lower | caseless
	space  = newline | blank
	lead   = mark | blank | symbol // [^\r\n\p{L}\p{N}]
)

func classOf(r rune) class {
	switch {
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r), unicode.IsTitle(r):
		return upper
	case r == '\r', r == '\n':
		return newline
	case unicode.IsSpace(r):
		return blank
	case unicode.IsLetter(r):
		return caseless
	case unicode.IsNumber(r):
		return number
	case unicode.IsMark(r):
		return mark
	}
	return symbol
}

// upTo matches c{0,most}.
func (c class) upTo(most int, text string) int {
	for i, r := range text {
		if most == 0 || !c.has(r) {
			return i
		}
		most--
	}
	return len(text)
}

func (c class) has(r rune) bool { return c&classOf(r) != 0 }

// run matches c*.
func (c class) run(text string) int { return c.upTo(math.MaxInt, text) }

// after matches text[:skip] and then c+.
func (c class) after(skip int, text string) int {
	if n := c.run(text[skip:]); n > 0 {
		return skip + n
	}
	return 0
}

// spaced matches ` ?c+`.
func (c class) spaced(text string) int {
	return c.after(len(text)-len(strings.TrimPrefix(text, " ")), text)
}

// contraction matches 's|'t|'re|'ve|'m|'ll|'d, in any case if fold is set. The long s, "ſ", folds to "s".
func contraction(text string, fold bool) int {
	if !strings.HasPrefix(text, "'") {
		return 0
	}
	for _, ending := range []string{"s", "t", "re", "ve", "m", "ll", "d"} {
		s := text[1:][:letter.upTo(len(ending), text[1:])]
		if s == ending || fold && strings.EqualFold(s, ending) {
			return 1 + len(s)
		}
	}
	return 0
}

// spaces matches \s+(?!\S)|\s+, which leaves the last of several spaces to a following character of the class next.
func spaces(text string, next class) int {
	n := space.run(text)
	if _, last := utf8.DecodeLastRuneInString(text[:n]); n > last && next.upTo(1, text[n:]) > 0 {
		return n - last
	}
	return n
}

// gpt2Word matches 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+.
func gpt2Word(text string) int {
	if n := cmp.Or(contraction(text, false), number.spaced(text)); n > 0 {
		return n
	}
	return gpt2Rest(text, ^space)
}

// smolLMWord matches one digit, or else GPT-2's pattern in the text up to the next digit.
func smolLMWord(text string) int {
	if n := cmp.Or(contraction(text, false), number.upTo(1, text)); n > 0 {
		return n
	}
	return gpt2Rest(text, ^(space | number))
}

func gpt2Rest(text string, afterSpaces class) int {
	if n := cmp.Or(letter.spaced(text), (mark | symbol).spaced(text)); n > 0 {
		return n
	}
	return spaces(text, afterSpaces)
}

// A gpt4Pattern is (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+ and then what [nonWord] matches. Qwen3.5
// counts combining marks among the letters.
type gpt4Pattern struct {
	letters class
	digits  int
}

func (p gpt4Pattern) word(text string) int {
	if n := contraction(text, true); n > 0 {
		return n
	}
	if n := p.letters.after((lead&^p.letters).upTo(1, text), text); n > 0 {
		return n
	}
	return nonWord(text, p.digits, (mark|symbol)&^p.letters, "\r\n")
}

// nonWord matches \p{N}{1,digits}| ?[symbols]+[trailers]*|\s*[\r\n]+|\s+(?!\S)|\s+.
func nonWord(text string, digits int, symbols class, trailers string) int {
	if n := number.upTo(digits, text); n > 0 {
		return n
	}
	if n := symbols.spaced(text); n > 0 {
		return len(text) - len(strings.TrimLeft(text[n:], trailers))
	}
	if i := strings.LastIndexAny(text[:space.run(text)], "\r\n"); i >= 0 {
		return i + 1
	}
	return spaces(text, ^space)
}

// A casedPattern starts a word at a capital, as GPT-4o and tekken do. With U for [\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}] and L
// for [\p{Ll}\p{Lm}\p{Lo}\p{M}], it is [^\r\n\p{L}\p{N}]?U*L+|[^\r\n\p{L}\p{N}]?U+L* and then what [nonWord] matches.
// llama.cpp's versions know the case of ASCII letters only, and part a mark from its letter.
type casedPattern struct {
	contractions bool // a word keeps the contraction after it
	digits       int
}

const (
	upperOrCaseless = upper | caseless | mark
	lowerOrCaseless = lower | caseless | mark
)

func (p casedPattern) word(text string) int {
	skip := lead.upTo(1, text)
	n := endsLower(skip, text)
	if n == 0 && skip > 0 { // a mark may lead a word, or be one
		n = endsLower(0, text)
	}
	if n == 0 {
		n = upper.after(skip, text)
	}
	if n == 0 {
		return nonWord(text, p.digits, mark|symbol, "\r\n/")
	}
	if p.contractions {
		n += contraction(text[n:], true)
	}
	return n
}

// endsLower matches text[:skip] and then U*L+.
func endsLower(skip int, text string) int {
	end := skip + upperOrCaseless.run(text[skip:])
	if n := lowerOrCaseless.after(end, text); n > 0 {
		return n
	}
	if word := strings.TrimRightFunc(text[skip:end], upper.has); word != "" {
		return skip + len(word)
	}
	return 0
}
