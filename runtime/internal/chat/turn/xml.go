package turn

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

// An xmlCall reads the form below, and writes its parameters as a JSON object. Nothing in it is escaped, and a string
// has no quotes, so only the tool's schema tells 1 from "1".
//
//	<function=NAME>
//	<parameter=KEY>
//	VALUE
//	</parameter>
//	</function>
type xmlCall struct {
	*Parser
	name  string
	begun bool // the object's brace is out

	types types  // of the present value
	end   string // the marker after it
	value []byte // held until that, unless it can only be a string
}

const (
	functionOpen, functionClose   = "<function=", "</function>"
	parameterOpen, parameterClose = "<parameter=", "</parameter>"

	maxLabel = 256 // bytes of a NAME or KEY
)

func readXML(p *Parser) func() bool {
	c := &xmlCall{Parser: p}
	return func() bool { return c.expect(branch{functionOpen, c.label(c.setName)}) }
}

// label returns the step that reads the rest of a tag and hands it on.
func (c *xmlCall) label(use func(string) bool) func() bool {
	return func() bool {
		n := strings.IndexAny(c.rest[:min(len(c.rest), maxLabel+1)], "<>\n")
		if n < 0 && len(c.rest) <= maxLabel {
			return c.starved()
		}
		if n <= 0 || c.rest[n] != '>' {
			return c.malformed()
		}
		return use(c.read(n + 1)[:n])
	}
}

func (c *xmlCall) setName(name string) bool {
	if c.name = name; !saneName.MatchString(name) {
		return c.malformed()
	}
	return c.then(c.parameter)
}

func (c *xmlCall) parameter() bool {
	return c.expect(branch{parameterOpen, c.label(c.setKey)}, branch{functionClose, c.finish})
}

func (c *xmlCall) open() {
	if c.announce(c.name); !c.begun {
		c.emit(Arguments, "{")
	}
	c.begun = true
}

func (c *xmlCall) setKey(key string) bool {
	if c.begun {
		c.emit(Arguments, ", ")
	}
	c.open()
	c.emit(Arguments, quote(key)+": ")
	if c.types = c.tools[c.name].typesOf(key, c.enforced); c.types == aString {
		c.emit(Arguments, `"`)
	}
	return c.then(c.firstLine)
}

// firstLine sees whether the value has lines of its own. If so, only a marker that starts a line ends it.
func (c *xmlCall) firstLine() bool {
	if c.end = "\n" + parameterClose; c.awaits(c.end) {
		return false
	}
	switch {
	case !strings.HasPrefix(c.rest, "\n"):
		c.end = parameterClose
	case c.enforced || !strings.HasPrefix(c.rest, c.end): // a free model may give an empty value no line
		c.read(1)
	}
	return c.then(c.lines)
}

func (c *xmlCall) lines() bool {
	text, found := c.before(c.end)
	if c.raw = append(c.raw, text...); c.types == aString {
		c.emit(Arguments, grammar.Escape(text))
	} else {
		c.value = append(c.value, text...)
	}
	if !found && !c.ended {
		return false
	}
	if c.types != aString {
		c.emit(Arguments, c.types.encode(string(c.value)))
		c.value = c.value[:0]
	} else if found {
		c.emit(Arguments, `"`)
	}
	if !found {
		return c.starved()
	}
	c.read(len(c.end))
	return c.then(c.parameter)
}

func (c *xmlCall) finish() bool {
	c.open()
	c.emit(Arguments, "}")
	c.settle()
	return c.then(c.closing)
}

// types is a set of JSON's types.
type types uint8

const (
	aString types = 1 << iota
	aNumber
	aBoolean
	aNull
	anArray
	anObject

	verbatim // the value is written as JSON, a string too
)

var (
	typeNames = map[string]types{
		"string": aString, "number": aNumber, "integer": aNumber, "boolean": aBoolean, "null": aNull,
		"array": anArray, "object": anObject,
	}
	firstBytes = map[byte]types{'"': aString, 't': aBoolean, 'f': aBoolean, 'n': aNull, '[': anArray, '{': anObject}
	// Templates print these as Python does, so models have learnt to.
	python = map[string]string{"True": "true", "False": "false", "None": "null"}
)

func typeOf(value string) types { return cmp.Or(firstBytes[value[0]], aNumber) }

// encode returns a value as JSON. The empty set allows any type, and what fits none is a string.
func (t types) encode(text string) string {
	value := strings.Trim(text, blanks)
	value = cmp.Or(python[value], value)
	// The brackets stand for the object that the value will be nested in.
	if !json.Valid([]byte(value)) || !json.Valid([]byte("["+value+"]")) {
		return quote(text)
	}
	if is := typeOf(value); t == verbatim || is != aString && (t&is != 0 || t&aString == 0) {
		return value
	}
	return quote(text)
}
