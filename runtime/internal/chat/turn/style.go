package turn

import "strings"

// A style is one way of setting reasoning apart.
type style uint8

const (
	tags     style = iota // <think>…</think>, at the start
	brackets              // Mistral: [THINK]…[/THINK], at the start
	channel               // Gemma 4: <|channel>thought…<channel|>, anywhere
	harmony               // gpt-oss: a reply is messages, each on a channel
)

const (
	thinkOpen, thinkClose     = "<think>", "</think>"
	bracketOpen, bracketClose = "[THINK]", "[/THINK]"
)

var styles = [...]struct {
	sign        string   // by which a template's prompts are known
	open, close string   // the markers around reasoning
	markers     []string // all that it has
	breaks      []string // those that end a run of content

	// A prompt has begin and lead before reasoning, end after it, and answer before content.
	begin, lead, end, answer string
}{
	tags: {
		sign: thinkOpen, open: thinkOpen, close: thinkClose, markers: []string{thinkOpen, thinkClose},
		begin: thinkOpen, lead: "\n", end: "\n" + thinkClose + "\n\n",
	},
	brackets: {
		sign: bracketOpen, open: bracketOpen, close: bracketClose, markers: []string{bracketOpen, bracketClose},
		begin: bracketOpen, end: bracketClose,
	},
	channel: {
		sign: gemmaTurn, open: gemmaOpen, close: gemmaClose,
		markers: []string{gemmaOpen, gemmaClose}, breaks: []string{gemmaOpen, gemmaClose},
		begin: gemmaOpen + gemmaThought, lead: "\n", end: "\n" + gemmaClose,
	},
	harmony: {
		sign: channelMark + "final" + messageMark, open: channelMark, close: endMark,
		markers: []string{startMark, channelMark, constrainMark, messageMark, endMark}, breaks: []string{startMark, channelMark, endMark},
		begin: channelMark + "analysis" + messageMark, end: endMark + nextMessage, answer: channelMark + "final" + messageMark,
	},
}

func (p *Parser) opening() bool {
	if p.style == harmony {
		return p.then(p.header)
	}
	if p.prose(Content, p.takeBlanks()); p.awaits(p.thoughtOpen) {
		return false
	}
	if p.skip(p.thoughtOpen) {
		return p.think()
	}
	return p.then(p.answer)
}

// think follows the marker that opens reasoning.
func (p *Parser) think() bool {
	p.divide()
	if p.inThought = true; p.style == channel {
		return p.then(p.channelName)
	}
	return p.then(p.reasoning)
}

func (p *Parser) reasoning() bool {
	ends := []string{p.thoughtClose}
	if p.style == harmony && !p.enforced { // a model may forget to end its message
		ends = p.breaks
	}
	text, found := p.before(ends...)
	if p.prose(Reasoning, text); found || p.ended {
		p.divide()
	}
	if !found {
		return false
	}
	p.skip(p.thoughtClose)
	p.inThought = false
	return p.then(p.answer)
}

// anywhere reports whether a call may follow text.
func (p *Parser) anywhere() bool { return p.callOpen != "" && !p.bound() }

func (p *Parser) answer() bool {
	switch {
	case p.style == harmony:
		return p.then(p.header)
	case p.family == nil || p.anywhere():
		return p.then(p.content)
	}
	return p.then(p.call)
}

func (p *Parser) content() bool {
	text, found := p.before(p.breaks...)
	if p.prose(Content, text); len(p.breaks) == 0 && !p.marked {
		p.releaseSpace(Content)
	}
	switch {
	case !found:
		return false
	case p.anywhere() && strings.HasPrefix(p.rest, p.callOpen):
		return p.then(p.call)
	case p.style == harmony:
		return p.then(p.header)
	case p.skip(p.thoughtOpen):
		return p.think()
	}
	return p.skip(p.thoughtClose) // Gemma 4 sometimes closes what it never opened
}
