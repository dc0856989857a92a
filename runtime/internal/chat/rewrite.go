package chat

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// rewrite turns a template into one that the engine renders as Python's Jinja renders the original.
//
// The engine's filters cannot be replaced, so each is called through [meter.filter], and every value that is printed or joined by ~
// goes through our str. Its white-space control reaches past a neighbouring tag into the text beyond, so
// trimming (trim_blocks, lstrip_blocks, "-" and "+") is done here, and text is handed over as string literals. It knows
// few escapes, so literals are decoded here. Text and literals pass through mark. It has no limits, so expressions
// are rewritten to pay a [meter].
func rewrite(source string, mark func(string) string) (string, error) {
	if len(source) > maxSource {
		return "", fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSource)
	}
	source = strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source), "\n")
	r := rewriter{rest: source, mark: mark, lineStart: true}
	code, err := guarded(func() (string, error) {
		for r.rest != "" {
			r.textAndTag()
		}
		return r.out.String(), nil
	})
	if err != nil {
		return "", fmt.Errorf("line %d: %w", 1+strings.Count(source[:len(source)-len(r.rest)], "\n"), err)
	}
	return code, nil
}

// A rewriter panics with what is wrong, as its [parser] does.
type rewriter struct {
	rest      string
	mark      func(string) string
	lineStart bool     // rest starts a line
	endings   []string // for each open block, what a filter's end becomes
	out       strings.Builder
}

var (
	tagStart   = regexp.MustCompile(`\{[{%#][-+]?`)
	rawEnd     = regexp.MustCompile(`\{%[-+]?\s*endraw\s*[-+]?%\}`)
	lexeme     = regexp.MustCompile(`^(?s:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+\.\d+(?:[eE][-+]?\d+)?|\d+|\w+|\*\*|//|[=!<>]=|.)`)
	escapeCode = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`)
	quoter     = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

func (r *rewriter) textAndTag() {
	at := tagStart.FindStringIndex(r.rest)
	if at == nil {
		r.text(r.rest, "{{")
		r.rest = ""
		return
	}
	opener := r.rest[at[0]:at[1]]
	r.text(r.rest[:at[0]], opener)
	r.rest = r.rest[at[1]:]

	if opener[1] == '#' {
		comment, rest, found := strings.Cut(r.rest, "#}")
		if !found {
			panic("a comment is not closed")
		}
		r.rest = rest
		r.trimAfter(comment[max(0, len(comment)-1):] + "#}")
		return
	}
	closer, rule := "%}", r.statement
	if opener[1] == '{' {
		closer, rule = "}}", func(p *parser) string { return printed(p.expression()) }
	}
	p := &parser{words: r.code(closer)}
	if closer == "%}" && slices.Equal(p.words, []string{"raw"}) {
		r.raw()
		return
	}
	r.out.WriteString(rule(p))
	if len(p.words) > 0 {
		panic(fmt.Sprintf("found %q where the tag should end", p.words[0]))
	}
}

func (r *rewriter) raw() {
	at := rawEnd.FindStringIndex(r.rest)
	if at == nil {
		panic("a raw block is not closed")
	}
	r.text(r.rest[:at[0]], r.rest[at[0]:at[0]+3])
	closer := r.rest[at[1]-3 : at[1]]
	r.rest = r.rest[at[1]:]
	r.trimAfter(closer)
}

// text writes the text before a tag that starts with opener.
func (r *rewriter) text(s, opener string) {
	if strings.HasSuffix(opener, "-") {
		s = strings.TrimRightFunc(s, unicode.IsSpace)
	} else if opener[1] != '{' && !strings.HasSuffix(opener, "+") {
		if line := strings.LastIndexByte(s, '\n') + 1; (line > 0 || r.lineStart) && strings.TrimSpace(s[line:]) == "" {
			s = s[:line]
		}
	}
	if s != "" {
		r.out.WriteString(printed(r.literal(s)))
	}
}

func (r *rewriter) literal(s string) string { return "'" + quoter.Replace(r.mark(s)) + "'" }

// trimAfter drops the white space that a tag ending in closer swallows.
func (r *rewriter) trimAfter(closer string) {
	before := r.rest
	if closer[0] == '-' {
		r.rest = strings.TrimLeftFunc(r.rest, unicode.IsSpace)
	} else if closer[0] != '+' && closer != "}}" {
		r.rest = strings.TrimPrefix(r.rest, "\n")
	}
	r.lineStart = strings.HasSuffix(before[:len(before)-len(r.rest)], "\n")
}

// code consumes a tag up to and including its closer, and returns its lexemes.
func (r *rewriter) code(closer string) []string {
	var code []string
	for depth := 0; r.rest != ""; {
		for _, end := range []string{closer, "-" + closer, "+" + closer} {
			if rest, found := strings.CutPrefix(r.rest, end); found && depth == 0 {
				r.rest = rest
				r.trimAfter(end)
				return code
			}
		}
		word := lexeme.FindString(r.rest)
		r.rest = r.rest[len(word):]
		switch {
		case strings.TrimSpace(word) == "":
			continue
		case word == "'" || word == `"`:
			panic("a string is not closed")
		case word[0] == '\'' || word[0] == '"':
			word = r.literal(escapeCode.ReplaceAllStringFunc(word[1:len(word)-1], unescape))
		case strings.HasPrefix(word, ownPrefix), strings.HasPrefix(word, engineFilter):
			panic(fmt.Sprintf("the name %s is reserved", word))
		case strings.Contains("([{", word):
			if depth++; depth > maxDepth {
				panic(errTooDeep)
			}
		case strings.Contains(")]}", word):
			if depth--; depth < 0 {
				panic(fmt.Sprintf("%q closes nothing", word))
			}
		}
		code = append(code, word)
	}
	panic(fmt.Sprintf("a tag is not closed by %q", closer))
}

// unescape decodes one of Python's backslash escapes, and keeps an unknown one as it is.
func unescape(code string) string {
	switch c := code[1]; {
	case c == '\n':
		return ""
	case c == '\'' || c == '"':
		return code[1:]
	case '0' <= c && c <= '7':
		n, _ := strconv.ParseInt(code[1:], 8, 32)
		return string(rune(n))
	}
	if r, _, _, err := strconv.UnquoteChar(code, 0); err == nil {
		return string(r)
	}
	return code
}
