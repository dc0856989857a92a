package grammar

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
)

// prune cuts off every part of a schema's nodes that can never end, such as a property that is false or a recursion
// with no way out. It refuses the schema if that is all of it.
func prune(root *node) {
	nodes := reach(root)
	lacks, users := make(map[*node]int, len(nodes)), make(map[*node][]*node, len(nodes)) // how many more parts must be able to end
	var able []*node
	for _, n := range nodes {
		switch {
		case n.kind == sequence:
			lacks[n] = len(n.parts)
		case n.kind == choice, n.kind == repeat && n.least > 0:
			lacks[n] = 1
		}
		if lacks[n] == 0 {
			able = append(able, n)
		}
		for _, part := range n.parts {
			users[part] = append(users[part], n)
		}
	}
	for ; len(able) > 0; able = able[1:] {
		for _, user := range users[able[0]] {
			if lacks[user]--; lacks[user] == 0 {
				able = append(able, user)
			}
		}
	}
	stuck := func(n *node) bool { return lacks[n] > 0 }
	if stuck(root) {
		place, seen := "#", map[*node]bool{}
		for n := root; !seen[n]; n = n.parts[slices.IndexFunc(n.parts, stuck)] {
			if seen[n], place = true, cmp.Or(n.place, place); len(n.parts) == 0 {
				refuse(place, "no value meets the schema")
			}
		}
		refuse(place, "no value meets the schema, as it must hold itself without end")
	}
	for _, n := range nodes {
		if n.kind == choice {
			n.parts = slices.DeleteFunc(n.parts, stuck)
		} else if n.kind == repeat && stuck(n.parts[0]) {
			n.most = 0
		}
	}
}

// checkAmbiguity bounds the work of a token. The parser reads a part of the text once for each value that it may be,
// so this visits every set of values that can stand at one path. It does not count on a discriminator to thin them out.
func (c *compiler) checkAmbiguity(root *value) {
	queue, seen := [][]*value{{root}}, map[string]bool{}
	visit := func(values []*value) {
		slices.SortFunc(values, func(a, b *value) int { return a.id - b.id })
		values = slices.Compact(values)
		var key []byte
		for _, v := range values {
			key = binary.AppendUvarint(key, uint64(v.id))
		}
		if len(values) > 0 && !seen[string(key)] {
			seen[string(key)], queue = true, append(queue, values)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		arrays, objects := c.checkValues(queue[0])
		longest, names := 0, map[string]bool{}
		for _, s := range arrays {
			longest = max(longest, len(s.prefix))
		}
		for i := range longest + 1 {
			var items []*value
			for _, s := range arrays {
				if c.spend(5); i < s.maxItems {
					items = append(items, c.valueOf(s.item(i)))
				}
			}
			visit(items)
		}
		for _, s := range objects {
			for _, name := range s.names {
				c.spend(20 + len(name))
				names[name] = true
			}
		}
		property := func(name string, listed bool) (values []*value) {
			for _, s := range objects {
				c.spend(10 + len(name)/8)
				if schemas, ok := s.properties[name]; ok && listed {
					values = append(values, c.valueOf(schemas))
				} else if !s.closed() {
					values = append(values, c.valueOf(s.others))
				}
			}
			return values
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			visit(property(name, true))
		}
		visit(property("", false))
	}
}

// checkValues bounds the readings of one value, and returns the shapes that have parts.
func (c *compiler) checkValues(values []*value) (arrays, objects []*shape) {
	c.place = values[0].place
	seen, texts, patterns := map[*shape]bool{}, map[*node]bool{}, map[*node]bool{}
	alternatives, names := 0, 0
	for _, v := range values {
		for _, s := range v.shapes {
			if c.spend(50); seen[s] {
				continue
			}
			if seen[s] = true; s.enum != nil {
				c.spend(len(s.enum.list))
				for _, k := range s.enum.list {
					if k.types&(arrayType|objectType) != 0 {
						alternatives++
					}
				}
				continue
			}
			if alternatives++; s.written()&stringType != 0 {
				if texts[c.string(s)] = true; s.patterns != nil {
					patterns[c.string(s)] = true
				}
			}
			if s.written()&arrayType != 0 {
				arrays = append(arrays, s)
			}
			if s.written()&objectType != 0 {
				objects, names = append(objects, s), names+s.choices()
				if c.hasOthers(s) {
					texts[c.otherName(s.names)] = true
				}
			}
		}
	}
	switch {
	case alternatives > maxAlternatives:
		refuse(c.place, "too ambiguous: anyOf, oneOf and enum give over %d ways to read this value", maxAlternatives)
	case len(patterns) > maxPatterns:
		refuse(c.place, "too ambiguous: over %d patterns and formats may apply to this string", maxPatterns)
	case len(texts) > maxStrings:
		refuse(c.place, "too ambiguous: over %d kinds of string, or of object with additionalProperties, may stand here", maxStrings)
	case names > maxNames:
		refuse(c.place, "too many optional properties: over %d may come next", maxNames)
	}
	return arrays, objects
}

// choices returns the most listed properties that may be next at any point.
func (s *shape) choices() (most int) {
	run := 0
	for _, name := range s.names {
		run++
		if most = max(most, run); s.requires(name) {
			run = 0
		}
	}
	return most
}
