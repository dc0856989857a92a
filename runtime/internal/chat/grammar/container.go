package grammar

import (
	"fmt"
	"slices"
)

// part returns the node of an item or of a property's value.
func (c *compiler) part(schemas []*schema) *node {
	c.spend(600) // for the nodes around it
	place := c.place
	n := c.node(c.valueOf(schemas))
	c.place = place
	return n
}

// enclose puts brackets around a body that is not empty, or that may be left out.
func (c *compiler) enclose(opening, body, closing *node, optional bool) *node {
	if body = sequenceOf(body, c.space); optional {
		body = repeatOf(body, 0, 1)
	}
	return sequenceOf(opening, body, closing)
}

func (c *compiler) array(s *shape) *node {
	if s.minItems > s.maxItems {
		return choiceOf()
	}
	body := choiceOf()
	if fixed := min(max(len(s.prefix), 1), s.maxItems); fixed > 0 {
		rest := sequenceOf()
		if s.maxItems > fixed {
			most := s.maxItems
			if most < unbounded {
				most -= fixed
			}
			rest = repeatOf(sequenceOf(c.comma, c.part(s.items)), max(0, s.minItems-fixed), most)
		}
		for i := fixed - 1; i > 0; i-- {
			if rest = sequenceOf(c.comma, c.part(s.item(i)), rest); i >= s.minItems {
				rest = repeatOf(rest, 0, 1)
			}
		}
		body = sequenceOf(c.part(s.item(0)), rest)
	}
	return c.enclose(c.openArray, body, c.closeArray, s.minItems == 0)
}

// object works back from the last property. Each is followed by the end, if nothing later is required, or by a comma
// and any one of those that may be next.
func (c *compiler) object(s *shape) *node {
	next, mayEnd := choiceOf(), true
	then := func(member *node) *node {
		if mayEnd {
			return sequenceOf(member, repeatOf(sequenceOf(c.comma, next), 0, 1))
		}
		return sequenceOf(member, c.comma, next)
	}
	if c.hasOthers(s) {
		colon := c.colon
		if c.quote != "" {
			colon = c.words("", " ") // the name has read it
		}
		member := sequenceOf(c.otherName(s.names), colon, c.part(s.others))
		next = sequenceOf(member, repeatOf(sequenceOf(c.comma, member), 0, unbounded))
	}
	for _, name := range slices.Backward(s.names) {
		rest := then(sequenceOf(c.words(c.name(name)), c.colon, c.part(s.properties[name])))
		if s.requires(name) {
			next, mayEnd = rest, false
		} else {
			next = choiceOf(rest, next)
		}
	}
	return c.enclose(c.openObject, next, c.closeObject, mayEnd)
}

func (c *compiler) hasOthers(s *shape) bool {
	return !s.closed() && len(c.valueOf(s.others).shapes) > 0
}

// otherName matches a string that is none of the names, however it is escaped. A bare name ends with its colon.
func (c *compiler) otherName(names []string) *node {
	if len(names) == 0 && c.quote == "" {
		return c.string(new(anything()))
	}
	type except string
	key := except(fmt.Sprintf("%q", names))
	c.spend(4 * len(key))
	return once[any](c.lexemes, key, func() *node {
		m := machine{{}}
		for _, name := range names {
			insert(&m, &c.budget, []rune(name))
		}
		if c.quote != "" {
			return terminalOf(&lexeme{automaton: fenced(&c.budget, m.not(&c.budget).and(&c.budget, bareName), 0, ':')})
		}
		return terminalOf(&lexeme{automaton: encode(&c.budget, m.not(&c.budget), quoted)})
	})
}

// exactly matches a constant, with white space wherever another array or object could have it.
func (c *compiler) exactly(value any) *node {
	var parts []*node
	opening, closing := c.openArray, c.closeArray
	switch c.spend(300); v := value.(type) {
	case []any:
		for _, item := range v {
			parts = append(parts, c.comma, c.exactly(item))
		}
	case object:
		opening, closing = c.openObject, c.closeObject
		for _, m := range v {
			parts = append(parts, c.comma, c.words(c.name(m.name)), c.colon, c.exactly(m.value))
		}
	default:
		return c.words(c.scalar(v))
	}
	if parts == nil {
		return sequenceOf(opening, closing)
	}
	return c.enclose(opening, sequenceOf(parts[1:]...), closing, false)
}
