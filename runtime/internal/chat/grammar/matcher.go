package grammar

import (
	"errors"
	"fmt"
	"slices"
)

// A Grammar is a rule that a vocabulary can spell. It is safe for concurrent use.
type Grammar struct {
	root       *node
	vocabulary *Vocabulary
}

// Compile checks that the vocabulary's tokens can finish whatever the rule lets them begin.
func Compile(r Rule, v *Vocabulary) (*Grammar, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if len(v.ends) == 0 {
		return nil, errors.New("the model has no token that ends a reply")
	}
	for _, n := range reach(r.node) {
		if n.kind != terminal {
			continue
		}
		if c, needed := n.lexeme.needs(&v.spelled); needed {
			return nil, fmt.Errorf("the reply may need the byte 0x%02x, for which the model has no token", c)
		}
	}
	return &Grammar{r.node, v}, nil
}

// A Matcher follows one reply through a grammar. It is for one goroutine at a time.
type Matcher struct {
	vocabulary *Vocabulary
	parser     parser
	now        frontier

	stack   []thread // the frontiers within a token, end to end
	allowed bitset
}

// Start returns a matcher at the beginning of a reply.
func (g *Grammar) Start() *Matcher {
	m := &Matcher{vocabulary: g.vocabulary}
	m.now = *m.parser.begin(g.root)
	return m
}

// Allows reports whether token may come next. One that ends the reply may exactly when the rule is complete.
func (m *Matcher) Allows(token int32) bool {
	_, ok := m.try(token)
	return ok
}

// Accept moves past a token that is allowed. Any other changes nothing.
func (m *Matcher) Accept(token int32) {
	if next, ok := m.try(token); ok {
		clear(m.now.threads)
		m.now = frontier{append(m.now.threads[:0], next.threads...), next.complete}
	}
}

// try returns the frontier after a token, which lies in m.stack.
func (m *Matcher) try(token int32) (next frontier, ok bool) {
	v := m.vocabulary
	if token < 0 || int(token) >= len(v.pieces) {
		return next, false
	}
	piece := v.pieces[token]
	if piece == "" {
		return frontier{complete: true}, m.now.complete && slices.Contains(v.ends, token)
	}
	next, m.stack = m.now, m.stack[:0]
	for i := range len(piece) {
		from := len(m.stack)
		if m.stack = read(m.stack, next.threads, piece[i]); len(m.stack) == from {
			return next, false
		}
		m.stack, next.complete = m.parser.follow(m.stack, from)
		next.threads = m.stack[from:]
	}
	return next, true
}
