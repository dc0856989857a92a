package turn

import (
	"encoding/json"
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

// jsonRule is the grammar of {"name": …, key: …}, spaced as templates print it.
func jsonRule(key string) func(*tool, marks, *grammar.Batch) (rule, error) {
	return func(t *tool, _ marks, batch *grammar.Batch) (rule, error) {
		arguments, err := t.argumentsRule(batch)
		return grammar.Sequence(grammar.Literal(`{"name": "`+t.name+`", "`+key+`": `), arguments, grammar.Literal("}")), err
	}
}

// A jsonCall reads {"name": …, "arguments": {…}}, with its keys in any order. Models mix up "arguments" and
// "parameters", so both are taken.
type jsonCall struct {
	*Parser
	name      string
	arguments *scanner    // nil until their key
	after     func() bool // the step after them
}

func readJSON(p *Parser) func() bool {
	c := &jsonCall{Parser: p}
	c.after = c.comma
	return func() bool { return c.expect(branch{"{", c.key}) }
}

func readList(p *Parser) func() bool {
	return func() bool { return p.expect(branch{"[", readJSON(p)}) }
}

func (c *jsonCall) key() bool {
	colon := func(value func() bool) func() bool {
		return func() bool { return c.expect(branch{":", value}) }
	}
	passOver := colon(c.text(func(string) bool { return c.then(c.comma) }))
	keys := []branch{{`"type"`, passOver}, {`"id"`, passOver}}
	if c.name == "" {
		keys = append(keys, branch{`"name"`, colon(c.text(c.setName))})
	}
	if c.arguments == nil {
		keys = append(keys, branch{`"arguments"`, colon(c.value)}, branch{`"parameters"`, colon(c.value)})
	}
	return c.expect(keys...)
}

// text returns the step that reads a string and hands it on.
func (c *jsonCall) text(use func(string) bool) func() bool {
	return func() bool {
		return c.expect(branch{`"`, func() bool { return c.then(c.restOfText(use)) }})
	}
}

func (c *jsonCall) restOfText(use func(string) bool) func() bool {
	var s scanner
	s.scan(`"`)
	return func() bool {
		n, ok := s.scan(c.rest)
		if c.read(n); ok && !s.done {
			return c.starved()
		}
		var text string
		if !ok || json.Unmarshal(s.text, &text) != nil {
			return c.malformed()
		}
		return use(text)
	}
}

func (c *jsonCall) setName(name string) bool {
	// Without markers, only its name tells a call from an answer in JSON.
	if !saneName.MatchString(name) || c.family.open == "" && c.tools[name] == nil {
		return c.malformed()
	}
	c.name = name
	c.flush()
	return c.then(c.comma)
}

func (c *jsonCall) value() bool {
	return c.expect(
		branch{"{", func() bool { return c.begin("{") && c.then(c.object) }},
		branch{"null", func() bool { return c.whole("{}") }},
		branch{`"`, c.restOfText(c.whole)}, // an object written into a string, as in OpenAI's API
	)
}

func (c *jsonCall) begin(text string) bool {
	c.arguments = &scanner{}
	n, _ := c.arguments.scan(text)
	return n == len(text) && strings.HasPrefix(text, "{")
}

func (c *jsonCall) whole(text string) bool {
	if !c.begin(strings.Trim(text, blanks)) || !c.arguments.done {
		return c.malformed()
	}
	c.flush()
	return c.then(c.after)
}

func (c *jsonCall) object() bool {
	n, ok := c.arguments.scan(c.rest)
	c.read(n)
	switch c.flush(); {
	case !ok:
		return c.malformed()
	case !c.arguments.done:
		return c.starved()
	}
	return c.then(c.after)
}

// flush emits what there is of the call. It waits for the token after the brace, where most of what is not JSON shows.
func (c *jsonCall) flush() {
	if c.name == "" || c.arguments == nil || c.arguments.tokens < 2 {
		return
	}
	c.announce(c.name)
	c.emit(Arguments, string(c.arguments.text))
	if c.arguments.text = c.arguments.text[:0]; c.arguments.done {
		c.settle()
	}
}

func (c *jsonCall) comma() bool {
	branches := []branch{{",", c.key}, {"}", c.end}}
	if c.named && c.callClose != "" {
		branches = append(branches, branch{c.callClose, c.closed}) // a brace too few
	}
	return c.expect(branches...)
}

func (c *jsonCall) end() bool {
	if c.name == "" {
		return c.malformed()
	}
	if c.arguments == nil {
		c.begin("{}")
	}
	c.flush()
	return c.then(c.closing)
}
