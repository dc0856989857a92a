package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Unread lists the fields that an object in a request may have besides those that its struct reads. A struct gives its
// list by a method named Unread, and adds those of the structs that it embeds. Any other field is refused unless it is
// null, since it might have changed the answer.
type Unread struct {
	Ignored string            // the names, between spaces, of fields that change no answer
	Neutral map[string]any    // fields that pass only with this value, or with one of a [OneOf]
	Instead map[string]string // what to use in the place of a field that is refused
}

// OneOf is the values of a field in [Unread.Neutral] that has several.
type OneOf []any

// A shape is what a struct type says about the fields of its JSON object.
type shape struct {
	read    map[string]reflect.Type
	ignored map[string]bool
	neutral map[string][]string // in canonical JSON
	instead map[string]string
}

var shapes sync.Map // by reflect.Type

func shapeOf(t reflect.Type) *shape {
	if known, found := shapes.Load(t); found {
		return known.(*shape)
	}
	s := &shape{read: map[string]reflect.Type{}, ignored: map[string]bool{}, neutral: map[string][]string{}, instead: map[string]string{}}
	s.add(t)
	shapes.Store(t, s)
	return s
}

func (s *shape) add(t reflect.Type) {
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			s.read[name] = field.Type
		} else if field.Anonymous {
			s.add(field.Type)
		}
	}
	lister, found := reflect.Zero(t).Interface().(interface{ Unread() Unread })
	if !found {
		return
	}
	unread := lister.Unread()
	for name := range strings.FieldsSeq(unread.Ignored) {
		s.ignored[name] = true
	}
	for name, value := range unread.Neutral {
		values, several := value.(OneOf)
		if !several {
			values = OneOf{value}
		}
		for _, value := range values {
			s.neutral[name] = append(s.neutral[name], canonical(value))
		}
	}
	maps.Copy(s.instead, unread.Instead)
}

func canonical(value any) string {
	text, _ := json.Marshal(value) // the values come from JSON, or are constants
	return string(text)
}

// A span is a json.RawMessage that points into the body instead of copying it.
type span []byte

func (s *span) UnmarshalJSON(data []byte) error {
	*s = data
	return nil
}

// checkFields refuses the first field, at any depth, that a type neither reads nor may pass over. The data has been
// decoded into that type. What a type leaves raw is checked when its turn comes to be decoded.
func checkFields(param string, data []byte, t reflect.Type) error {
	switch t = indirect(t); {
	case t.Kind() == reflect.Struct:
		return shapeOf(t).check(param, data)
	case t.Kind() == reflect.Slice && indirect(t.Elem()).Kind() == reflect.Struct:
		var items []span
		_ = json.Unmarshal(data, &items) // it is an array or null
		for i, item := range items {
			if err := checkFields(fmt.Sprintf("%s[%d]", param, i), item, t.Elem()); err != nil {
				return err
			}
		}
	}
	return nil
}

func indirect(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func (s *shape) check(param string, data []byte) error {
	var fields map[string]span
	_ = json.Unmarshal(data, &fields) // it is an object or null
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, value := strings.ToLower(key), fields[key] // encoding/json reads a key in any case
		path := strings.TrimPrefix(param+"."+printable(key), ".")
		switch t, read := s.read[name]; {
		case read:
			if err := checkFields(path, value, t); err != nil {
				return err
			}
		case string(value) == "null", s.ignored[name], s.isNeutral(name, value):
		case s.instead[name] != "":
			return Invalid(path, "this is not supported: use %s", s.instead[name])
		case s.neutral[name] != nil:
			return Invalid(path, "this is not supported: leave it out, or at %s", s.neutral[name][0])
		default:
			return Invalid(path, "this is not supported: leave it out")
		}
	}
	return nil
}

// printable shortens a client's key, and escapes what would break an error's line.
func printable(key string) string { return strings.Trim(fmt.Sprintf("%.60q", key), `"`) }

func (s *shape) isNeutral(name string, data []byte) bool {
	const longest = 1 << 10 // so that megabytes are not decoded only to be refused
	var value any
	return len(data) <= longest && json.Unmarshal(data, &value) == nil && slices.Contains(s.neutral[name], canonical(value))
}

// TypeOf returns the "type" of an object, which says what struct to read it into. It is "" for anything else.
func TypeOf(data []byte) string {
	var object struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(data, &object) // [Unmarshal] has the words for what is wrong with it
	return object.Type
}
