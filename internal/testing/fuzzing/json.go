package fuzzing

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// maxEdits keeps a document small, since an edit may double it.
const maxEdits = 6

var oddValues = strings.Fields(`null true false 0 1 2 3 -1 -2 0.5 -0.0 7 32 64 1000 65536 2147483647 2147483648 4294967296
	9223372036854775807 -9223372036854775808 1e30 1e300 1e-300 1e999 "" "a" "\n\u001b" "\ud800" "<s>" "../a"
	[] [null] [0] [-1] [""] [[]] [{}] [1,2] ["a","b"] {} {"":null}`)

// A slot is a member of an object, or an element of an array.
type slot struct {
	value  any
	set    func(any)
	remove func()
}

// slots lists those in and below a value, in a fixed order. Of a long list such as a vocabulary, it takes the two ends.
func slots(s slot) []slot {
	all := []slot{s}
	skip := func(i, n int) bool { return n > 40 && i >= 4 && i < n-4 }
	switch v := s.value.(type) {
	case map[string]any:
		for i, key := range slices.Sorted(maps.Keys(v)) {
			if !skip(i, len(v)) {
				all = append(all, slots(slot{v[key], func(x any) { v[key] = x }, func() { delete(v, key) }})...)
			}
		}
	case []any:
		for i := range v {
			if !skip(i, len(v)) {
				all = append(all, slots(slot{v[i], func(x any) { v[i] = x }, func() { s.set(slices.Delete(v, i, i+1)) }})...)
			}
		}
	}
	return all
}

func decode(text string) (v any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	_ = d.Decode(&v) // it is valid
	return v
}

func encode(v any) string {
	text, _ := json.Marshal(v) // it came from JSON
	return string(text)
}

// EditJSON uses up the script to replace, add and remove values. Words serve as keys and as strings. A text that is not
// JSON comes back as it is.
func (s *Script) EditJSON(text string, words []string) string {
	if len(*s) == 0 || !json.Valid([]byte(text)) {
		return text
	}
	root := decode(text)
	for i := 0; i < maxEdits && len(*s) > 0; i++ {
		all := slots(slot{root, func(x any) { root = x }, func() {}})
		at := Pick(s, all...)
		var value any
		switch s.Next(4) {
		case 0:
			value = Pick(s, words...)
		case 1:
			value = decode(encode(Pick(s, all...).value))
		default:
			value = decode(Pick(s, oddValues...))
		}
		object, isObject := at.value.(map[string]any)
		array, isArray := at.value.([]any)
		switch op := s.Next(8); {
		case op == 0:
			at.remove()
		case op < 3 && isArray:
			at.set(append(array, value))
		case op < 6 && isObject:
			object[Pick(s, words...)] = value
		case op == 1:
			if top, ok := root.(map[string]any); ok {
				top[Pick(s, words...)] = value
			}
		default:
			at.set(value)
		}
	}
	return encode(root)
}
