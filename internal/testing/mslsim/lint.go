package mslsim

import (
	"regexp"
	"slices"
	"strings"
)

var (
	integerLiteral = regexp.MustCompile(`^(?i)(0x[0-9a-f]+|[0-9]+)(u?l?|lu)$`)
	floatLiteral   = regexp.MustCompile(`^(?i)(([0-9]+\.[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|[0-9]+e[-+]?[0-9]+|` +
		`0x[0-9a-f.]+p[-+]?[0-9]+)([fh]?)$`)
)

// stripDirectives checks the preprocessor's lines and takes them out of the tokens.
func (p *program) stripDirectives() error {
	included := false
	for i, t := range p.tokens {
		if t.text[0] != '#' {
			continue
		}
		text := strings.Join(strings.Fields(t.text), " ")
		switch {
		case !slices.Contains(directives, text):
			return t.errorf("unknown pragma or directive: %s", text)
		case text == directives[0]:
			included = included || i == 0 || p.tokens[i-1].text[0] == '#'
			p.replace(t, t, "")
		case strings.Contains(text, "METAL"):
			p.replace(t, t, "")
		}
	}
	if !included {
		return p.get(0).errorf("the source must start with %s", directives[0])
	}
	p.tokens = slices.DeleteFunc(p.tokens, func(t token) bool { return t.text[0] == '#' })
	return nil
}

// lintTokens applies the rules that need only a token's neighbours.
func (p *program) lintTokens() error {
	for i := 0; i < len(p.tokens); i++ {
		var err error
		switch t := p.tokens[i]; {
		case t.isNumber():
			err = p.lintNumber(t)
		case t.isName():
			err = p.lintName(i)
		case p.match(i, "[", "["):
			i = p.find(i, "]") // the parser checks attributes
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *program) lintNumber(t token) error {
	if integerLiteral.MatchString(t.text) {
		return nil
	}
	parts := floatLiteral.FindStringSubmatch(t.text)
	switch {
	case parts == nil && strings.Contains(strings.ToLower(t.text), "ll"):
		return t.errorf("%s is a long long, which Metal lacks", t.text)
	case parts == nil:
		return t.errorf("%s is no number that Metal has", t.text)
	case parts[4] == "":
		return t.errorf("the floating literal %s needs the suffix f or h", t.text)
	case strings.EqualFold(parts[4], "h"):
		p.replace(t, t, parts[1]+"f16")
	}
	return nil
}

func (p *program) isType(name string) bool {
	return valueTypes[name].size > 0 || otherTypes[name] || p.structs[name]
}

func isReserved(name string) bool {
	// The pattern is slow, and most names are a letter and a number.
	return reserved[name] || len(name) > 1 && !isDigit(name[1]) && reservedForm.MatchString(name)
}

func (p *program) lintName(i int) error {
	t, next := p.tokens[i], p.get(i+1).text
	switch {
	case t.text == "double":
		return t.errorf("Metal has no double")
	case t.text == "long" && next == "long":
		return t.errorf("Metal has no long long")
	case isReserved(t.text):
		return t.errorf("%s is reserved in Metal, and outside the subset", t.text)
	case t.text == "struct":
		p.structs[next] = true
	case p.isType(t.text):
		return p.lintType(i)
	case t.text == "thread_elements":
		if !p.match(i-1, ".", "", "(", ")", "[", "0", "]") && !p.match(i-1, ".", "", "(", ")", "[", "1", "]") {
			return t.errorf("a thread has only the elements m.thread_elements()[0] and [1]")
		}
	case keywords[t.text] || spaces[t.text] || p.match(i-2, "kernel", ""):
	case next == "(" || next == "<" && p.isType(p.get(i+2).text) && p.get(i+3).text != "(":
		name := t.text
		for j := i; p.match(j-1, "::"); j -= 2 {
			name = p.get(j-2).text + "::" + name
		}
		if !functions[strings.TrimPrefix(name, "metal::")] {
			return t.errorf("%s is not among the allowed functions", name)
		}
	}
	return nil
}

// lintType checks the declaration or cast whose type is named at i.
func (p *program) lintType(i int) error {
	t, first, after := p.tokens[i], i, i+1
	qualifies := func(j int) bool { return p.match(j, "const") || spaces[p.get(j).text] }
	for qualifies(first - 1) {
		first--
	}
	for qualifies(after) {
		after++
	}
	placed := slices.ContainsFunc(p.tokens[first:after], func(t token) bool { return spaces[t.text] })
	pointer := p.match(after, "*") || p.match(after, "&")
	if pointer {
		for after++; p.match(after, "const"); {
			after++
		}
	}
	name := p.get(after)
	switch {
	case pointer && !placed || pointer && (name.text == "*" || name.text == "&"):
		return t.errorf("a pointer or reference to %s needs an address space", t.text)
	case !pointer && after > i+1 && !name.isName():
		return t.errorf("%s is reserved in Metal, and cannot be a name", p.get(after-1).text)
	case p.isType(name.text) || keywords[name.text] || spaces[name.text]:
		return name.errorf("%s is reserved in Metal, and cannot be a name", name.text)
	case placed && !pointer && !p.match(i-1, "threadgroup", "", "", "["):
		return t.errorf("only pointers, references and threadgroup arrays may have an address space")
	case !placed && name.isName() && p.match(after+1, "[") && !p.match(after+2, "["):
		return name.errorf("%s: an array outside threadgroup memory is outside the subset", name.text)
	case !pointer && valueTypes[t.text].width > 1 && p.match(first-1, "(") && name.text == ")" && !p.match(first-2, "sizeof"):
		return t.errorf("write %s(x): to clang, the cast (%s)x keeps the bits", t.text, t.text)
	}
	return nil
}
