package grammar

// A call is a node that began at some place in the text, with all that wait there for it to end.
type call struct {
	node    *node
	callers []item
	after   *frontier // of a terminal: what follows when it alone ends, once that is known
}

// An item is a call that has got past some of its parts, or rounds.
type item struct {
	call *call
	done int32
}

// A thread is a terminal's call, part of the way through its lexeme.
type thread struct {
	call   *call
	lexeme *lexeme
	count  int32
	state  uint16
}

// A frontier is all that may read the next byte.
type frontier struct {
	threads  []thread
	complete bool // the text may also end here
}

// A parser does Earley's predictions and completions at one place in the text. Only live threads keep calls alive,
// so there is no chart that grows with the text.
type parser struct {
	begun map[*node]*call
	seen  map[item]struct{}
	found *frontier
	ended []*call
}

func (p *parser) reset() {
	if p.begun == nil || len(p.seen) > 256 { // clearing a map costs by the size that it once had
		p.begun, p.seen = map[*node]*call{}, map[item]struct{}{}
	}
	clear(p.begun)
	clear(p.seen)
	p.found = new(frontier)
}

func (p *parser) begin(root *node) *frontier {
	p.reset()
	p.advance(item{call: &call{node: sequenceOf(root)}})
	return p.found
}

// read appends to next the threads that survive c. The byte is allowed if there are any.
func read(next, threads []thread, c byte) []thread {
	for _, t := range threads {
		if t.state, t.count = t.lexeme.step(t.state, t.count, c); t.state != dead {
			next = append(next, t)
		}
	}
	return next
}

// follow appends the threads that may begin where some of threads[from:], which have just read a byte, end.
func (p *parser) follow(threads []thread, from int) (all []thread, complete bool) {
	p.ended = p.ended[:0]
	for _, t := range threads[from:] {
		if t.lexeme.final[t.state] {
			p.ended = append(p.ended, t.call)
		}
	}
	if len(p.ended) == 0 {
		return threads, false
	}
	next := p.after(p.ended...)
	return append(threads, next.threads...), next.complete
}

func (p *parser) after(ended ...*call) *frontier {
	if len(ended) == 1 && ended[0].after != nil {
		return ended[0].after
	}
	p.reset()
	for _, c := range ended {
		p.finish(c)
	}
	if len(ended) == 1 {
		ended[0].after = p.found
	}
	return p.found
}

func (p *parser) fresh(it item) bool {
	known := len(p.seen)
	p.seen[it] = struct{}{}
	return len(p.seen) > known
}

func (p *parser) advance(it item) {
	n := it.call.node
	if n.kind == repeat && n.most == unbounded {
		it.done = min(it.done, n.least)
	}
	if !p.fresh(it) {
		return
	}
	switch {
	case n.kind == sequence && int(it.done) < len(n.parts):
		p.predict(n.parts[it.done], it)
	case n.kind == choice && it.done == 0:
		for _, part := range n.parts {
			p.predict(part, it)
		}
	case n.kind == repeat:
		if it.done < n.most {
			p.predict(n.parts[0], it)
		}
		if it.done >= n.least {
			p.finish(it.call)
		}
	default:
		p.finish(it.call)
	}
}

func (p *parser) predict(n *node, caller item) {
	if c := p.begun[n]; c != nil {
		c.callers = append(c.callers, caller)
	} else {
		c = &call{node: n, callers: []item{caller}}
		if p.begun[n] = c; n.kind == terminal {
			p.found.threads = append(p.found.threads, thread{call: c, lexeme: n.lexeme, state: start})
		} else {
			p.advance(item{call: c})
		}
	}
	if n.empty && caller.call.node.kind != repeat {
		p.advance(item{caller.call, caller.done + 1})
	}
}

func (p *parser) finish(c *call) {
	if p.begun[c.node] == c || !p.fresh(item{c, -1}) { // predict has seen to a call that read nothing
		return
	}
	if c.callers == nil {
		p.found.complete = true
	}
	for _, caller := range c.callers {
		p.advance(item{caller.call, caller.done + 1})
	}
}
