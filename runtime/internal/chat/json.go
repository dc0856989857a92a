package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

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
		_, err = d.Token()
		if token == '[' {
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

// Reprint returns JSON as a template's tojson prints it, which is how models have seen it.
func Reprint(raw json.RawMessage) (string, error) {
	v, err := parseJSON(raw, func(s string) string { return s })
	if err != nil {
		return "", err
	}
	v, err = guarded(func() (jinja.Value, error) { return toJSON(list{v}, nil) })
	return str(v), err
}
