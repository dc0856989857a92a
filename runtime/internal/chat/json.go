package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// parseJSON reads JSON as Python does: objects keep their order, and 1.0 is not 1. Strings pass through mark.
func parseJSON(raw []byte, mark func(string) string) (jinja.Value, error) {
	// This finds every syntax error, trailing data and excessive depth.
	if err := json.Unmarshal(raw, new(json.RawMessage)); err != nil {
		return jinja.None(), err
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	return readValue(d, mark)
}

func readValue(d *json.Decoder, mark func(string) string) (jinja.Value, error) {
	token, err := d.Token()
	switch token := token.(type) {
	case string:
		return jinja.NewString(mark(token)), nil
	case json.Number:
		if strings.ContainsAny(string(token), ".eE") {
			f, err := token.Float64()
			return jinja.NewFloat(f), err
		}
		if n, err := token.Int64(); err == nil {
			return jinja.NewInt(n), nil
		}
		return bigInt(string(token)), nil
	case json.Delim:
		var items []jinja.Value // for an object, keys and values in turn
		for d.More() {
			item, err := readValue(d, mark)
			if err != nil {
				return item, err
			}
			items = append(items, item)
		}
		if _, err = d.Token(); token == '[' {
			return jinja.NewList(items), err
		}
		dict := jinja.NewDict()
		for entry := range slices.Chunk(items, 2) {
			dict.AsDict().Set(entry[0].AsString(), entry[1])
		}
		return dict, err
	}
	return jinja.FromGoValue(token), err
}

// bigInt carries an integer beyond int64, such as a schema's bound of 2^64-1, so that it prints with all its digits.
// The engine has no such kind; a function's name is the one place where a value can hold text without being a string.
func bigInt(digits string) jinja.Value {
	return jinja.NewCallable(digits, func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
		return jinja.None(), errors.New("an integer is not callable")
	})
}

// A jsonWriter prints a value as Python's json.dumps does.
type jsonWriter struct {
	strings.Builder
	ascii, sorted, indented bool
	indent, comma, colon    string
}

// Reprint returns JSON as a template's tojson prints it, which is how models have seen it.
func Reprint(raw json.RawMessage) (string, error) {
	v, err := parseJSON(raw, func(s string) string { return s })
	if err == nil {
		v, err = toJSON([]jinja.Value{v}, nil)
	}
	if err != nil {
		return "", err
	}
	return v.AsString(), nil
}

// toJSON is transformers' filter: tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False).
func toJSON(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	w := jsonWriter{comma: ", ", colon: ": "}
	w.ascii = argument(args, kwargs, 1, "ensure_ascii").IsTruthy()
	w.sorted = argument(args, kwargs, 4, "sort_keys").IsTruthy()
	switch indent := argument(args, kwargs, 2, "indent"); {
	case indent.IsInt():
		w.indented, w.comma, w.indent = true, ",", strings.Repeat(" ", int(min(max(indent.AsInt(), 0), maxDepth)))
	case indent.IsString():
		w.indented, w.comma, w.indent = true, ",", indent.AsString()[:min(length(indent), maxDepth)]
	}
	if s := argument(args, kwargs, 3, "separators"); s.IsTruthy() {
		if !s.IsList() || s.AsList().Len() != 2 {
			return s, errors.New("tojson: separators must be two strings")
		}
		w.comma, w.colon = str(s.AsList().Get(0)), str(s.AsList().Get(1))
	}
	err := w.value(args[0], 0)
	return jinja.NewString(w.String()), err
}

func (w *jsonWriter) value(v jinja.Value, depth int) error {
	switch {
	case depth > maxDepth:
		return errTooDeep
	case w.Len() > maxValue:
		return errTooLarge
	case v.IsUndefined():
		return errors.New("tojson: the value is undefined")
	case v.IsNone():
		w.WriteString("null")
	case v.IsBool():
		w.WriteString(strconv.FormatBool(v.AsBool()))
	case v.IsString():
		w.quote(v.AsString())
	case v.IsList():
		return w.container("[]", v.AsList().Len(), depth, v.AsList().Get)
	case v.IsDict():
		keys := v.AsDict().OrderedKeys()
		if w.sorted {
			slices.Sort(keys)
		}
		return w.container("{}", len(keys), depth, func(i int) jinja.Value {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return v.AsDict().Data[keys[i]]
		})
	default:
		w.WriteString(str(v))
	}
	return nil
}

func (w *jsonWriter) container(brackets string, n, depth int, item func(int) jinja.Value) error {
	newline := func(depth int) {
		if w.indented && n > 0 {
			w.WriteString("\n" + strings.Repeat(w.indent, depth))
		}
	}
	w.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			w.WriteString(w.comma)
		}
		newline(depth + 1)
		if err := w.value(item(i), depth+1); err != nil {
			return err
		}
	}
	newline(depth)
	w.WriteByte(brackets[1])
	return nil
}

func (w *jsonWriter) quote(s string) {
	w.WriteByte('"')
	for _, r := range s {
		if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
			w.Write([]byte{'\\', `"\bfnrt`[i]})
		} else if r < ' ' || w.ascii && r > '~' {
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.Builder, `\u%04x`, unit)
			}
		} else {
			w.WriteRune(r)
		}
	}
	w.WriteByte('"')
}
