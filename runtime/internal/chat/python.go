package chat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// ownPrefix starts the names through which a rewritten template calls our functions, and engineFilter those of the
// engine's filters. A template may use neither.
const ownPrefix, engineFilter = "crown__", "__filter_"

type (
	list = []jinja.Value
	dict = map[string]jinja.Value
)

// argument returns a parameter given by position or by name, or the undefined value.
func argument(args []jinja.Value, kwargs map[string]jinja.Value, position int, name string) jinja.Value {
	if position < len(args) {
		return args[position]
	}
	return kwargs[name]
}

func boundedRange(args list, _ dict) (jinja.Value, error) {
	bounds := [3]int64{0, 0, 1} // start, stop, step
	if len(args) == 1 {
		args = []jinja.Value{jinja.NewInt(0), args[0]}
	}
	for i, a := range args {
		if i >= len(bounds) || !a.IsInt() {
			return jinja.None(), fmt.Errorf("range takes one to three integers")
		}
		bounds[i] = a.AsInt()
	}
	var items []jinja.Value
	for i, stop, step := bounds[0], bounds[1], bounds[2]; step >= 0 && i < stop || step < 0 && i > stop; i += step {
		if len(items) == maxRange {
			return jinja.None(), fmt.Errorf("a range has more than %d items", maxRange)
		}
		items = append(items, jinja.NewInt(i))
	}
	return jinja.NewList(items), nil
}

func join(args []jinja.Value, kwargs map[string]jinja.Value) (jinja.Value, error) {
	var parts []string
	switch v, attribute := args[0], argument(args, kwargs, 2, "attribute"); {
	case v.IsString():
		parts = strings.Split(v.AsString(), "")
	case v.IsDict():
		parts = v.AsDict().Keys
	case v.IsList():
		for _, item := range v.AsList().Items {
			if attribute.IsString() && item.IsDict() {
				item = item.AsDict().Data[attribute.AsString()]
			}
			parts = append(parts, str(item))
		}
	case !v.IsUndefined():
		return v, fmt.Errorf("join: %s is not a list", str(v))
	}
	return jinja.NewString(strings.Join(parts, str(argument(args, kwargs, 1, "d")))), nil
}

// dictsort sorts by key and ignores case.
func dictsort(args list, kwargs dict) (jinja.Value, error) {
	if len(args)+len(kwargs) > 1 {
		return args[0], errors.New("dictsort's options are not supported")
	}
	var pairs list
	if args[0].IsDict() {
		d, lower := args[0].AsDict(), map[string]string{}
		for _, key := range d.Keys {
			lower[key] = strings.ToLower(key)
		}
		byKey := func(a, b string) int { return strings.Compare(lower[a], lower[b]) }
		for _, key := range slices.SortedStableFunc(slices.Values(d.Keys), byKey) {
			pairs = append(pairs, jinja.NewList(list{jinja.NewString(key), d.Data[key]}))
		}
	}
	return jinja.NewList(pairs), nil
}

// sortBy sorts dictionaries by a text that each has, and ignores case.
func sortBy(v jinja.Value, attribute string, hasOptions bool) (jinja.Value, error) {
	if !v.IsList() || hasOptions {
		return v, errors.New("sort by an attribute is supported only for a list, and with no other option")
	}
	groups := map[string]list{}
	for _, item := range v.AsList().Items {
		if !item.IsDict() || !item.AsDict().Data[attribute].IsString() {
			return v, fmt.Errorf("sort: an item's %.40q is not a string", attribute)
		}
		key := strings.ToLower(item.AsDict().Data[attribute].AsString())
		groups[key] = append(groups[key], item)
	}
	var sorted list
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		sorted = append(sorted, groups[key]...)
	}
	return jinja.NewList(sorted), nil
}

// splitAtMost is split with a limit, which the engine would ignore.
func splitAtMost(s string, separator, limit jinja.Value) (jinja.Value, error) {
	if !separator.IsString() || separator.AsString() == "" || !limit.IsInt() {
		return limit, errors.New("split with a limit needs a separator and an integer")
	}
	pieces := -1
	if n := limit.AsInt(); n >= 0 && n < int64(len(s)) {
		pieces = int(n) + 1
	}
	var parts list
	for _, part := range strings.SplitN(s, separator.AsString(), pieces) {
		parts = append(parts, jinja.NewString(part))
	}
	return jinja.NewList(parts), nil
}

var textFilters = map[string]func(string) string{"upper": strings.ToUpper, "lower": strings.ToLower, "trim": strings.TrimSpace}

// mapItems takes an attribute of each item, or applies one of textFilters to it.
func (m *meter) mapItems(args list, kwargs dict) (jinja.Value, error) {
	if !args[0].IsList() {
		return jinja.NewList(nil), nil
	}
	items, filter := slices.Clone(args[0].AsList().Items), str(argument(args, nil, 1, ""))
	for i, item := range items {
		switch attribute, byAttribute := kwargs["attribute"]; {
		case byAttribute && item.IsDict() && !item.AsDict().Data[str(attribute)].IsUndefined():
			items[i] = item.AsDict().Data[str(attribute)]
		case byAttribute:
			items[i] = kwargs["default"]
		case textFilters[filter] != nil && len(args) == 2:
			items[i] = m.made(jinja.NewString(textFilters[filter](m.text(item))))
		default:
			return item, fmt.Errorf("map(%.40q) is not supported", filter)
		}
	}
	return jinja.NewList(items), nil
}
