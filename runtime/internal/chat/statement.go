package chat

import (
	"slices"
	"strings"
)

// blocks are the statements that have an end.
var blocks = []string{"if", "for", "set", "macro", "call", "filter", "generation"}

// declared pays for a variable, and prints nothing.
var declared = "{{ " + stepped("keep", "''") + " }}"

func printed(code string) string { return "{{ " + stepped("print", code) + " }}" }

func tag(parts ...string) string { return "{% " + strings.Join(parts, " ") + " %}" }

// statement rewrites any statement but raw. The engine checks that blocks match.
func (r *rewriter) statement(p *parser) string {
	keyword, ending := p.name(), ""
	opens := slices.Contains(blocks, keyword) && (keyword != "set" || !slices.Contains(p.words, "="))
	var code string
	switch keyword {
	case "if", "elif":
		code = tag(keyword, stepped("step", p.expression()))
	case "for":
		code = p.loop()
	case "set":
		target := p.name()
		if p.take(".") {
			target += "." + p.name()
		}
		if code = declared + tag("set", target); !opens {
			p.expect("=")
			code = tag("set", target, "=", stepped("keep", p.expression()))
		}
	case "macro":
		code = p.macro()
	case "raw":
		panic("raw takes no arguments")
	case "call":
		parameters := ""
		if p.take("(") {
			parameters = "(" + p.items(")", p.name) + ")"
		}
		if p.expression() != p.lastCall {
			panic("a call block needs a call")
		}
		code = tag("call", parameters, p.lastCall)
	case "filter": // the engine's would go round the meter, and drops a filter that has arguments
		const body = ownPrefix + "body"
		code, ending = tag("set", body), tag("endset")+printed(p.postfix(p.filter(body)))
	default:
		code, p.words = tag(keyword), nil
		if name, ends := strings.CutPrefix(keyword, "end"); ends && len(r.endings) > 0 {
			if name == "filter" {
				code = r.endings[len(r.endings)-1]
			}
			r.endings = r.endings[:len(r.endings)-1]
		}
	}
	if opens {
		if r.endings = append(r.endings, ending); len(r.endings) > maxDepth {
			panic(errTooDeep)
		}
	}
	return code
}

// macro moves defaults into the body, because the engine splits parameters at every comma, even inside a string.
func (p *parser) macro() string {
	name := p.name()
	var body strings.Builder
	p.expect("(")
	parameters := p.items(")", func() string {
		parameter := p.name()
		body.WriteString(declared)
		if !p.take("=") {
			return parameter
		}
		body.WriteString(tag("if", own("missing", parameter)) + tag("set", parameter, "=", stepped("step", p.expression())) + tag("endif"))
		return parameter + "=" + ownPrefix + "missing"
	})
	return declared + tag("macro", name+"("+parameters+")") + body.String()
}

func (p *parser) loop() string {
	bracketed := p.take("(")
	names := []string{p.name()}
	if p.take(",") { // the engine takes two at most
		names = append(names, p.name())
	}
	if bracketed {
		p.expect(")")
	}
	p.expect("in")
	code := stepped("loop", p.binary(0))
	if p.take("if") {
		if len(names) == 2 { // in a condition, the engine gives the second name the whole pair
			p.aliases = map[string]string{names[0]: names[1] + "[0]", names[1]: names[1] + "[1]"}
		}
		code += " if " + stepped("step", p.expression())
	}
	p.take("recursive") // which the engine lacks, so a call of loop fails
	return tag("for", strings.Join(names, ", "), "in", code) + printed("''")
}
