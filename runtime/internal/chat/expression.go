package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A parser rewrites the lexemes of one tag, so that every operation whose cost depends on its operands goes through
// the [meter]. It panics with what is wrong, which [guarded] makes an error.
type parser struct {
	words    []string
	depth    int
	aliases  map[string]string // what to write for some names
	lastCall string            // as it was rewritten
}

// own is a call of one of the meter's functions.
func own(name string, args ...string) string {
	return ownPrefix + name + "(" + strings.Join(args, ", ") + ")"
}

// scanned is an operand that the engine may walk or print.
func scanned(operand string) string {
	if isLiteral(operand) {
		return operand
	}
	return own("scan", operand)
}

// stepped is a tag's expression, which costs steps by its length.
func stepped(name, expression string) string {
	return own(name, expression, strconv.Itoa(1+len(expression)/bytesInStep))
}

// isLiteral holds for rewritten code, in which anything larger starts with a name or a bracket.
func isLiteral(code string) bool { return code[0] == '\'' || '0' <= code[0] && code[0] <= '9' }

func isName(word string) bool {
	return word != "" && (word[0] == '_' || 'a' <= word[0]|0x20 && word[0]|0x20 <= 'z')
}

func (p *parser) at(words ...string) bool {
	return len(p.words) >= len(words) && slices.Equal(p.words[:len(words)], words)
}

func (p *parser) take(words ...string) bool {
	found := p.at(words...)
	if found {
		p.words = p.words[len(words):]
	}
	return found
}

func (p *parser) next() string {
	if len(p.words) == 0 {
		panic("a tag ends too soon")
	}
	word := p.words[0]
	p.words = p.words[1:]
	return word
}

func (p *parser) expect(word string) {
	if got := p.next(); got != word {
		panic(fmt.Sprintf("found %q in place of %q", got, word))
	}
}

func (p *parser) name() string {
	word := p.next()
	if !isName(word) {
		panic(fmt.Sprintf("found %q in place of a name", word))
	}
	return word
}

// deeper counts a level of the engine's tree, which it walks by recursion. Callers put the depth back.
func (p *parser) deeper() {
	if p.depth++; p.depth > maxDepth {
		panic(errTooDeep)
	}
}

func (p *parser) restore(depth int) { p.depth = depth }

func (p *parser) expression() string {
	defer p.restore(p.depth)
	p.deeper()
	code := p.binary(0)
	if !p.take("if") {
		return code
	}
	if code += " if " + p.binary(0); p.take("else") {
		code += " else " + p.expression()
	}
	return "(" + code + ")"
}

// levels are the binary operators, from the loosest.
var levels = [][]string{
	{"or"}, {"and"}, {"==", "!=", "<", ">", "<=", ">=", "in", "not in", "is"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"},
}

const comparisons = 2 // the level, which is also that of not

func (p *parser) binary(level int) string {
	defer p.restore(p.depth)
	if level == len(levels) {
		return p.unary()
	}
	if level == comparisons && p.take("not") {
		p.deeper()
		return "(not " + p.binary(level) + ")"
	}
	code := p.binary(level + 1)
	for {
		i := slices.IndexFunc(levels[level], func(op string) bool { return p.take(strings.Fields(op)...) })
		if i < 0 {
			return code
		}
		if p.deeper(); levels[level][i] == "is" {
			code = p.test(code)
		} else {
			code = operate(code, levels[level][i], p.binary(level+1))
		}
	}
}

func operate(a, op, b string) string {
	switch {
	case op == "+":
		return own("add", a, b)
	case op == "~":
		return own("concat", a, b)
	case op == "*":
		return own("multiply", a, b)
	case op == "and", op == "or", (op == "==" || op == "!=") && (isLiteral(a) || isLiteral(b)):
		return "(" + a + " " + op + " " + b + ")"
	}
	return "(" + scanned(a) + " " + op + " " + scanned(b) + ")"
}

func (p *parser) test(code string) string {
	is := " is "
	if p.take("not") {
		is = " is not "
	}
	name := p.name()
	if p.take("(") {
		return "(" + scanned(code) + is + name + "(" + p.items(")", func() string { return scanned(p.expression()) }) + "))"
	} else if name == "upper" || name == "lower" {
		code = scanned(code)
	}
	return "(" + code + is + name + ")"
}

func (p *parser) unary() string {
	if p.at("-") || p.at("+") {
		p.deeper()
		return "(" + p.next() + p.unary() + ")"
	}
	return p.postfix(p.atom())
}

func (p *parser) atom() string {
	switch word := p.next(); {
	case word == "(":
		if p.take(")") {
			return "[]"
		}
		first := p.expression()
		if p.take(",") {
			return own("made", "["+first+", "+p.items(")", p.expression)+"]")
		}
		p.expect(")")
		return first
	case word == "[":
		return own("made", "["+p.items("]", p.expression)+"]")
	case word == "{":
		return own("made", "{"+p.items("}", func() string {
			key := scanned(p.expression())
			p.expect(":")
			return key + ": " + p.expression()
		})+" } ") // the engine would take "}}" for the end of the tag
	case isName(word), isLiteral(word):
		return cmp.Or(p.aliases[word], word)
	default:
		panic(fmt.Sprintf("found %q in place of a value", word))
	}
}

// items reads a list up to and including its closer.
func (p *parser) items(closer string, item func() string) string {
	var all []string
	for !p.take(closer) {
		if all = append(all, item()); !p.at(closer) {
			p.expect(",")
		}
	}
	return strings.Join(all, ", ")
}

func (p *parser) argument() string {
	if len(p.words) > 1 && p.words[1] == "=" {
		return p.name() + p.next() + p.expression()
	}
	return p.expression()
}

func (p *parser) postfix(code string) string {
	for ; ; p.deeper() {
		switch {
		case p.take(".", "items", "(", ")"): // the engine would prefer a key named "items", which schemas have
			code = own("filter", engineFilter+"items") + "(" + code + ")"
		case p.take("."):
			if name := p.next(); slices.Contains(methods, name) {
				code = own("bind", own("receiver", code)+"."+name)
			} else {
				code = "(" + code + ")." + name
			}
		case p.take("["):
			code = p.subscript(code)
		case p.take("("):
			code = own("call", code) + "(" + p.items(")", p.argument) + ")"
			p.lastCall = code
		case p.take("|"):
			code = p.filter(code)
		default:
			return code
		}
	}
}

func (p *parser) filter(code string) string {
	name := p.name()
	if p.take("(") {
		code += ", " + p.items(")", p.argument)
	}
	return own("filter", engineFilter+name+" or '"+name+"'") + "(" + code + ")"
}

func (p *parser) subscript(code string) string {
	bounds := []string{code}
	for len(bounds) == 1 || len(bounds) < 4 && p.take(":") {
		if p.at(":") || p.at("]") && len(bounds) > 1 {
			bounds = append(bounds, "none")
		} else {
			bounds = append(bounds, p.expression())
		}
	}
	if p.expect("]"); len(bounds) > 2 {
		return own("slice", bounds...)
	}
	return own("indexed", code) + "[" + scanned(bounds[1]) + "]"
}
