package chat

import (
	"fmt"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// ownPrefix starts the names through which a rewritten template calls our functions, and engineFilter those of the
// engine's filters. A template may use neither.
const ownPrefix, engineFilter = "crown__", "__filter_"

// ownFilters are those that the engine has too, but with results unlike Python's.
var ownFilters = []string{"tojson", "string", "join"}

type (
	list = []jinja.Value
	dict = map[string]jinja.Value
)

// functions returns the functions for one rendering.
func functions(now time.Time, b budget) dict {
	if now.IsZero() {
		now = time.Now()
	}
	vars := (&meter{budget: b}).functions()
	vars["range"] = jinja.NewCallable("range", func(args list, _ dict) (jinja.Value, error) { return boundedRange(args) })
	vars["strftime_now"] = jinja.NewCallable("strftime_now", func(args list, kwargs dict) (jinja.Value, error) {
		s, err := strftime(now, str(argument(args, kwargs, 0, "format")))
		return jinja.NewString(s), err
	})
	for name, f := range map[string]func(list, dict) (jinja.Value, error){
		"tojson": toJSON,
		"join":   join,
		"string": func(args list, _ dict) (jinja.Value, error) { return jinja.NewString(str(args[0])), nil },
	} {
		vars[ownPrefix+"own_"+name] = jinja.NewCallable(name, f)
	}
	return vars
}

// argument returns a parameter given by position or by name, or the undefined value.
func argument(args []jinja.Value, kwargs map[string]jinja.Value, position int, name string) jinja.Value {
	if position < len(args) {
		return args[position]
	}
	return kwargs[name]
}

func boundedRange(args []jinja.Value) (jinja.Value, error) {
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

var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "-m": "1", "B": "January", "b": "Jan", "d": "02", "-d": "2", "e": "_2", "j": "002",
	"A": "Monday", "a": "Mon", "H": "15", "I": "03", "-I": "3", "M": "04", "S": "05", "p": "PM", "Z": "MST", "z": "-0700",
	"F": "2006-01-02", "T": "15:04:05", "%": "%",
}

func strftime(t time.Time, format string) (string, error) {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(format, "%")
		out.WriteString(text)
		if !found {
			return out.String(), nil
		}
		n := min(len(rest), 1+len(rest)-len(strings.TrimPrefix(rest, "-")))
		layout, ok := timeLayouts[rest[:n]]
		if !ok {
			return "", fmt.Errorf("strftime_now: %%%s is not supported", rest[:n])
		}
		out.WriteString(t.Format(layout))
		format = rest[n:]
	}
}
