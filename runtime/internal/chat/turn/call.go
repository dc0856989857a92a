package turn

import (
	"strings"

	"github.com/crown/crown/runtime/internal/chat/grammar"
)

// A family is one way of writing calls.
type family struct {
	name        string // for a person
	open, close string // the markers around a call; with none, calls come only at the start of a reply
	lead        string // may stand before a call that has no markers
	pad         string // is written inside the markers, and between calls
	separator   string // may stand between calls that have no markers
	quote       string // the marker around a string, if that is not JSON's
	list        bool   // the calls are one JSON array, after a single marker
	most        int    // calls in a reply that is forced to make some

	// read returns the parser's step for what stands between the markers. It goes on to [Parser.closing].
	read func(*Parser) func() bool
	// rule returns the grammar of the same.
	rule func(*tool, marks, *grammar.Batch) (rule, error)
}

// maxCalls ends a reply from a model that would go on calling for as long as it is allowed to.
const maxCalls = 16

var (
	hermes = &family{
		name: "Hermes (Qwen 2.5 and 3)", open: "<tool_call>", close: "</tool_call>", pad: "\n", most: maxCalls,
		read: readJSON, rule: jsonRule("arguments"),
	}
	families = []*family{
		hermes,
		{
			name: "XML (Qwen3-Coder and Qwen3.5)", open: "<tool_call>", close: "</tool_call>", pad: "\n", most: maxCalls,
			read: readXML, rule: xmlRule,
		},
		{name: "Llama 3", lead: "<|python_tag|>", separator: ";", most: 1, read: readJSON, rule: jsonRule("parameters")},
		{name: "Gemma 4", open: "<|tool_call>", close: "<tool_call|>", quote: `<|"|>`, most: maxCalls, read: readGemma, rule: gemmaRule},
		{name: "Mistral Nemo", open: "[TOOL_CALLS]", list: true, most: maxCalls, read: readList, rule: jsonRule("arguments")},
	}
)

// A branch is a marker that may come next in a call, and the step after it.
type branch struct {
	marker string
	step   func() bool
}

// expect passes over white space and follows the first branch that fits. With none, the call is malformed.
func (p *Parser) expect(branches ...branch) bool {
	p.raw = append(p.raw, p.takeBlanks()...)
	for _, b := range branches {
		if strings.HasPrefix(p.rest, b.marker) {
			p.read(len(b.marker))
			return p.then(b.step)
		}
		if strings.HasPrefix(b.marker, p.rest) {
			return p.starved()
		}
	}
	return p.malformed()
}

// read takes n bytes of a call.
func (p *Parser) read(n int) string {
	p.raw = append(p.raw, p.rest[:n]...)
	return p.take(n)
}

func (p *Parser) call() bool {
	body := branch{p.callOpen, func() bool { return p.then(p.family.read(p)) }}
	var branches []branch
	if p.calls > 0 && p.family.separator != "" {
		branches = append(branches, branch{p.family.separator, body.step})
	}
	if p.family.lead != "" {
		branches = append(branches, branch{p.family.lead, body.step})
	}
	return p.expect(append(branches, body)...)
}

// announce makes a call of what is being read. There is no way back from that.
func (p *Parser) announce(name string) {
	if !p.named {
		p.named = true
		p.calls++
		p.mark()
		p.emit(Name, name)
	}
}

// settle says that the call stands, whatever follows.
func (p *Parser) settle() { p.raw = p.raw[:0] }

func (p *Parser) closing() bool {
	switch {
	case p.family.list:
		return p.expect(branch{",", func() bool { return p.closed() && p.then(readJSON(p)) }}, branch{"]", p.closed})
	case p.callClose == "":
		return p.closed()
	}
	return p.expect(branch{p.callClose, p.closed})
}

func (p *Parser) closed() bool {
	p.raw, p.named = p.raw[:0], false
	return p.then(p.answer)
}

// malformed gives up a call, whose text becomes Content. If some of its Arguments are out they stay unfinished: to
// close them would have the client run something that the model did not ask for.
func (p *Parser) malformed() bool {
	p.prose(Content, string(p.raw))
	p.raw, p.named = p.raw[:0], false
	return p.then(p.content)
}

// starved waits for more of a call. If there is no more, one that has been announced is left as it is.
func (p *Parser) starved() bool {
	if p.ended && p.named {
		p.rest = ""
		return p.then(p.content)
	}
	return p.ended && p.malformed()
}
