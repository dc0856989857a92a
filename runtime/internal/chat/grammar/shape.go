package grammar

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType // a number that is not an integer
	stringType
	arrayType
	objectType

	numberType = integerType | fractionType
	anyType    = objectType<<1 - 1
)

var typeNames = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": numberType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// A shape is what some schemas' own keywords ask, with no choice among them but the type. Where it has a list of
// schemas for a part, the part must meet them all.
type shape struct {
	types types
	typed bool       // the types were stated
	hints types      // those that its keywords speak of
	enum  *constants // or nil

	least, most *bound

	minLength, maxLength int
	patterns             []*machine

	minItems, maxItems int
	prefix             [][]*schema
	items              []*schema

	lists      bool // it has "properties"
	names      []string
	properties map[string][]*schema
	required   []string
	others     []*schema
}

func anything() shape { return shape{types: anyType, maxLength: unbounded, maxItems: unbounded} }

type constant struct {
	value any
	id    string // see [identity]
	types types
}

type constants struct {
	list []constant
	ids  map[string]bool
}

func (s *constants) add(k constant) {
	if !s.ids[k.id] {
		s.ids[k.id], s.list = true, append(s.list, k)
	}
}

func (c *compiler) constants(place string, values []any) *constants {
	s := &constants{ids: map[string]bool{}}
	for _, value := range values {
		s.add(c.constant(place, value))
	}
	return s
}

func (c *compiler) constant(place string, value any) constant {
	k := constant{value, identity(&c.budget, place, value), nullType}
	switch v := value.(type) {
	case bool:
		k.types = booleanType
	case json.Number:
		if k.types = fractionType; rational(place, v).IsInt() {
			k.types = integerType
		}
	case string:
		k.types = stringType
	case []any:
		k.types = arrayType
	case object:
		k.types = objectType
	}
	return k
}

// restrict keeps the shape to those of its values that are in enum.
func (s *shape) restrict(enum *constants) {
	if s.enum == nil {
		s.enum = enum
		return
	}
	both := &constants{ids: map[string]bool{}}
	for _, k := range s.enum.list {
		if enum.ids[k.id] {
			both.add(k)
		}
	}
	s.enum = both
}

func tighter(a, b *bound, sign int) *bound {
	if a == nil || b != nil && a.within(b.value, sign) {
		return b
	}
	return a
}

func (s *shape) item(i int) []*schema {
	if i < len(s.prefix) {
		return s.prefix[i]
	}
	return s.items
}

func (s *shape) property(name string) []*schema {
	if schemas, ok := s.properties[name]; ok {
		return schemas
	}
	return s.others
}

// merge returns the shape of the values that meet all the schemas' own keywords. Its names include the required ones.
func (c *compiler) merge(all conjunction) *shape {
	s := anything()
	s.properties = map[string][]*schema{}
	c.spend(500)
	list := func(names []string) {
		for _, name := range names {
			c.spend(40 + len(all)*(20+len(name)))
			if _, ok := s.properties[name]; ok {
				continue
			}
			var schemas []*schema
			for _, part := range all {
				schemas = append(schemas, part.own.property(name)...)
			}
			s.names, s.properties[name] = append(s.names, name), schemas
		}
	}
	for _, part := range all {
		own := &part.own
		if c.spend(200); own.enum != nil {
			if s.enum != nil {
				c.spend(s.enum.size())
			}
			s.restrict(own.enum)
		}
		s.types, s.typed, s.hints, s.lists = s.types&own.types, s.typed || own.typed, s.hints|own.hints, s.lists || own.lists
		s.least, s.most = tighter(s.least, own.least, 1), tighter(s.most, own.most, -1)
		s.minLength, s.maxLength = max(s.minLength, own.minLength), min(s.maxLength, own.maxLength)
		s.minItems, s.maxItems = max(s.minItems, own.minItems), min(s.maxItems, own.maxItems)
		s.patterns, s.required = append(s.patterns, own.patterns...), append(s.required, own.required...)
		s.items, s.others = append(s.items, own.items...), append(s.others, own.others...)
		list(own.names)
		for len(s.prefix) < len(own.prefix) {
			c.spend(40 + 20*len(all))
			var schemas []*schema
			for _, other := range all {
				schemas = append(schemas, other.own.item(len(s.prefix))...)
			}
			s.prefix = append(s.prefix, schemas)
		}
	}
	list(s.required)
	slices.Sort(s.required)
	s.required = slices.Compact(s.required)
	return &s
}

// size is the work of going through the constants once.
func (s *constants) size() (units int) {
	for _, k := range s.list {
		units += 60 + len(k.id)
	}
	return units
}

// requires is for a shape that merge made.
func (s *shape) requires(name string) bool {
	_, found := slices.BinarySearch(s.required, name)
	return found
}

// mayHold goes by the type and the enum alone.
func (s *shape) mayHold(k constant) bool {
	return s.types&k.types != 0 && (s.enum == nil || s.enum.ids[k.id])
}

// holds reports whether a constant has the shape, since the keywords beside an enum apply too.
func (c *compiler) holds(s *shape, k constant) bool {
	if c.spend(20 + len(k.id)*(1+4*len(s.patterns))); !s.mayHold(k) {
		return false
	}
	meets := func(schemas []*schema, value any) bool {
		part := c.constant(c.place, value)
		return slices.ContainsFunc(c.valueOf(schemas).shapes, func(s *shape) bool { return c.holds(s, part) })
	}
	switch v := k.value.(type) {
	case json.Number:
		c.spend(1000)
		x := rational(c.place, v)
		return (s.least == nil || s.least.within(x, 1)) && (s.most == nil || s.most.within(x, -1))
	case string:
		n := utf8.RuneCountInString(v)
		return n >= s.minLength && n <= s.maxLength && !slices.ContainsFunc(s.patterns, func(m *machine) bool { return !m.accepts(v) })
	case []any:
		for i, item := range v {
			if !meets(s.item(i), item) {
				return false
			}
		}
		return len(v) >= s.minItems && len(v) <= s.maxItems
	case object:
		missing := len(s.required)
		for _, m := range v {
			if !meets(s.property(m.name), m.value) {
				return false
			}
			if s.requires(m.name) {
				missing--
			}
		}
		return missing == 0
	}
	return true
}
