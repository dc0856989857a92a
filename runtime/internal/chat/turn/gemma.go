package turn

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

const (
	gemmaTurn, gemmaTurnEnd = "<|turn>model\n", "<turn|>"
	gemmaOpen, gemmaClose   = "<|channel>", "<channel|>"
	gemmaThought            = "thought"
	gemmaCallWord           = "call:"
)

// forGemma takes an effort as a wish for reasoning, which Gemma 4's template has off until its one switch says so.
func forGemma(kwargs map[string]any) map[string]any {
	if effort := variable[string](kwargs["reasoning_effort"]); effort != "" && kwargs["enable_thinking"] == nil {
		kwargs = maps.Clone(kwargs)
		kwargs["enable_thinking"] = effort != "none"
	}
	return kwargs
}

// channelName passes over the name of Gemma 4's one channel, and over its marker if the model repeats that.
func (p *Parser) channelName() bool {
	if p.awaits(p.thoughtOpen) || p.awaits(gemmaThought) {
		return false
	}
	if p.skip(p.thoughtOpen) {
		return true
	}
	p.skip(gemmaThought)
	return p.then(p.reasoning)
}

// gemmaRule is the grammar of what a [gemmaCall] reads.
func gemmaRule(t *tool, _ marks, batch *grammar.Batch) (rule, error) {
	arguments, err := t.argumentsRule(batch)
	return grammar.Sequence(grammar.Literal(gemmaCallWord+t.name), arguments), err
}

// A gemmaCall reads the form below. That is JSON with bare names, and with other quotes in which nothing is escaped,
// so it is turned into JSON piece by piece, and the scanner judges that.
//
//	call:NAME{city:<|"|>Oslo<|"|>,days:[1,2]}
type gemmaCall struct {
	jsonCall
	quote string
	word  []byte // the bare name, number or constant so far
}

func readGemma(p *Parser) func() bool {
	c := &gemmaCall{jsonCall: jsonCall{Parser: p}, quote: p.marks.wire(p.family.quote)}
	return func() bool { return c.expect(branch{gemmaCallWord, c.toolName}) }
}

// readWord reads up to one of the stops, or to what no bare word holds, and reports whether it got there.
func (c *gemmaCall) readWord(stops string) (word string, whole bool) {
	n := 0
	for n < len(c.rest) && !among(stops, c.rest[n]) && !among("{}[],<\"\n", c.rest[n]) && !grammar.IsMark(c.rest[n]) {
		n++
	}
	if c.word = append(c.word, c.read(n)...); c.rest == "" {
		return "", false
	}
	word, c.word = string(c.word), c.word[:0]
	return word, true
}

func (c *gemmaCall) toolName() bool {
	name, whole := c.readWord(blanks)
	switch {
	case !whole:
		return c.starved()
	case !saneName.MatchString(name):
		return c.malformed()
	}
	c.name = name
	return c.then(func() bool { return c.expect(branch{"{", func() bool { return c.begin("{") && c.then(c.next) }}) })
}

// write adds JSON to the arguments, and goes on to step if more are to come.
func (c *gemmaCall) write(text string, step func() bool) bool {
	_, ok := c.arguments.scan(text)
	switch c.flush(); {
	case !ok:
		return c.malformed()
	case c.arguments.done:
		return c.then(c.closing)
	}
	return c.then(step)
}

func (c *gemmaCall) next() bool {
	c.raw = append(c.raw, c.takeBlanks()...)
	switch {
	case c.rest == "" || c.awaits(c.quote):
		return c.starved()
	case strings.HasPrefix(c.rest, c.quote):
		c.read(len(c.quote))
		return c.write(`"`, c.fenced)
	case c.rest[0] == '"': // a model may lapse into JSON
		return c.write(c.read(1), c.escaped)
	case among("{}[],:", c.rest[0]):
		return c.write(c.read(1), c.next)
	case c.arguments.next == aKey:
		return c.then(c.bareKey)
	case c.arguments.next == aValue:
		return c.then(c.bareValue)
	}
	return c.malformed()
}

func (c *gemmaCall) fenced() bool {
	text, found := c.before(c.quote)
	c.raw = append(c.raw, text...)
	if c.write(grammar.Escape(text), c.fenced); !found {
		return c.starved()
	}
	c.read(len(c.quote))
	return c.write(`"`, c.next)
}

func (c *gemmaCall) escaped() bool {
	switch {
	case !c.arguments.quoted:
		return c.then(c.next)
	case c.rest == "":
		return c.starved()
	}
	return c.write(c.read(1), c.escaped)
}

func (c *gemmaCall) bareKey() bool {
	key, whole := c.readWord(":")
	switch {
	case !whole:
		return c.starved()
	case c.rest[0] != ':':
		return c.malformed()
	}
	return c.write(quote(strings.TrimRight(key, blanks)), c.next)
}

func (c *gemmaCall) bareValue() bool {
	value, whole := c.readWord(blanks)
	switch value = cmp.Or(python[value], value); {
	case !whole:
		return c.starved()
	case !json.Valid([]byte(value)):
		return c.malformed()
	}
	return c.write(value, c.next)
}
