package grammar

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// An object is a JSON object in its own order. Other values are nil, bool, json.Number, string and []any.
type object []member

type member struct {
	name  string
	value any
}

// decode reads a value from JSON that is known to be valid.
func decode(b *budget, d *json.Decoder, place string, depth int) any {
	if b.spend(50 + len(place)); depth > maxDepth {
		refuse(place, "nested more than %d deep", maxDepth)
	}
	switch t := token(d); t {
	case json.Delim('['):
		list := []any{}
		for d.More() {
			list = append(list, decode(b, d, below(place, strconv.Itoa(len(list))), depth+1))
		}
		token(d)
		return list
	case json.Delim('{'):
		members, seen := object{}, map[string]bool{}
		for d.More() {
			name, _ := token(d).(string)
			if seen[name] {
				refuse(place, "%s is given twice", quote(name))
			}
			seen[name], members = true, append(members, member{name, decode(b, d, below(place, name), depth+1)})
		}
		token(d)
		return members
	default:
		return t
	}
}

func token(d *json.Decoder) json.Token {
	t, _ := d.Token()
	return t
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// below extends a JSON pointer.
func below(place, name string) string { return place + "/" + pointerEscapes.Replace(name) }

// rational returns a number's exact value. A few bytes of exponent could otherwise take gigabytes.
func rational(place string, n json.Number) *big.Rat {
	_, exponent, _ := strings.Cut(strings.ToLower(string(n)), "e")
	scale, _ := strconv.Atoi(exponent)
	if f, _ := n.Float64(); len(n) > 400 || scale < -400 || scale > 400 || math.IsInf(f, 0) {
		refuse(place, "the number %s is beyond what a float64 holds", quote(string(n)))
	}
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

// identity is the same for values that JSON Schema holds equal, such as 1 and 1.0.
func identity(b *budget, place string, value any) (id string) {
	var parts []string
	switch v := value.(type) {
	case json.Number:
		id = rational(place, v).RatString()
		b.spend(300 + 10*len(id))
	case []any:
		for _, item := range v {
			parts = append(parts, identity(b, place, item))
		}
		id = "[" + strings.Join(parts, ",") + "]"
	case object:
		for _, m := range v {
			parts = append(parts, spell(m.name)+":"+identity(b, place, m.value))
		}
		slices.Sort(parts)
		id = "{" + strings.Join(parts, ",") + "}"
	default:
		id = spell(v)
	}
	b.spend(100 + len(id))
	return id
}

// spell writes a scalar as a model would, with no escape that JSON does not need.
func spell(scalar any) string {
	switch v := scalar.(type) {
	case nil:
		return "null"
	case string:
		return `"` + Escape(v) + `"`
	}
	return fmt.Sprint(scalar)
}

// Escape returns text as it stands in a JSON string. It works byte by byte, so text may be cut anywhere.
func Escape(text string) string {
	var out []byte
	for _, b := range []byte(text) {
		if i := strings.IndexByte(escaped, b); i >= 0 && b != '/' {
			out = append(out, '\\', escapes[i])
		} else if b < ' ' {
			out = fmt.Appendf(out, `\u%04x`, b)
		} else {
			out = append(out, b)
		}
	}
	return string(out)
}
