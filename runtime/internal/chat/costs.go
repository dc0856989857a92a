package chat

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// methods are all that the engine gives strings, lists and dictionaries.
var methods = []string{
	"strip", "lstrip", "rstrip", "split", "startswith", "endswith", "replace", "upper", "lower", "title", "capitalize", "count",
	"find", "format", "append", "pop", "insert", "items", "keys", "values", "get", "update",
}

func withNamed(args list, kwargs dict) list {
	return slices.AppendSeq(slices.Clip(args), maps.Values(kwargs))
}

// filter returns a filter that pays its way. It is given the name of one that does not exist.
func (m *meter) filter(v jinja.Value) jinja.Value {
	if !v.IsCallable() {
		panic(fmt.Sprintf("unknown filter %q", str(v)))
	}
	f := v.AsCallable()
	return jinja.NewCallable(f.Name, func(args list, kwargs dict) (jinja.Value, error) {
		return m.apply(f.Name, args, kwargs, func() (jinja.Value, error) {
			switch attribute := kwargs["attribute"]; { // the engine's results for these are unlike Python's
			case f.Name == "tojson":
				return toJSON(args, kwargs)
			case f.Name == "string":
				return jinja.NewString(str(args[0])), nil
			case f.Name == "join":
				return join(args, kwargs)
			case f.Name == "dictsort":
				return dictsort(args, kwargs)
			case f.Name == "map":
				return m.mapItems(args, kwargs)
			case f.Name == "sort" && !attribute.IsUndefined():
				return sortBy(args[0], str(attribute), len(args)+len(kwargs) > 2)
			}
			return f.Fn(args, kwargs)
		})
	})
}

// bind does the same for a method. An attribute with a method's name may be anything else too.
func (m *meter) bind(v jinja.Value) jinja.Value {
	if !v.IsCallable() {
		return v
	}
	f, receiver := v.AsCallable(), m.receiver
	kind, name, _ := strings.Cut(f.Name, ".")
	if kind != "str" && kind != "list" && kind != "dict" || name == "" {
		return v
	}
	return jinja.NewCallable(ownPrefix+name, func(args list, kwargs dict) (jinja.Value, error) {
		return m.apply(name, append(list{receiver}, args...), nil, func() (jinja.Value, error) {
			switch {
			case name == "format":
				return m.format(receiver.AsString(), args), nil
			case name == "split" && len(args)+len(kwargs) > 1:
				return splitAtMost(receiver.AsString(), argument(args, kwargs, 0, "sep"), argument(args, kwargs, 1, "maxsplit"))
			case (name == "startswith" || name == "endswith") && (len(args) != 1 || !args[0].IsString()):
				return receiver, fmt.Errorf("%s is supported only for one string", name)
			}
			return f.Fn(args, kwargs)
		})
	})
}

// apply runs a filter or a method, whose subject is the first argument.
func (m *meter) apply(name string, args list, kwargs dict, run func() (jinja.Value, error)) (jinja.Value, error) {
	subject := args[0]
	switch m.spend(1); name {
	case "first", "last", "default", "d", "safe":
		return run()
	case "length":
		m.indexed(subject)
		return run()
	case "append", "insert":
		m.reserve(1, pieceBytes)
		m.spend((len(args) - 2) * length(subject) / 16) // an insertion moves the rest
		return run()
	case "get":
		m.scan(argument(args, nil, 1, ""))
		return run()
	case "pop":
		m.scan(argument(args, nil, 1, ""))
		m.spend(length(subject) / 16)
		return run()
	case "update":
		m.reserve(length(argument(args, nil, 1, "")), pieceBytes)
		return run()
	case "items", "keys", "values":
		m.reserve(length(subject), 2*pieceBytes)
		return run()
	}
	before := m.steps
	size := m.scan(subject)
	walk := before - m.steps
	m.foresee(name, args, kwargs, size, walk, m.scan(withNamed(args[1:], kwargs)...))
	result, err := run()
	return m.made(result), err
}

// foresee pays for what can be much more than the arguments, given the subject's size, the steps of a walk over it, and
// the size of the rest. Anything else is within a small multiple of [maxValue], and is paid for afterwards.
func (m *meter) foresee(name string, args list, kwargs dict, size, walk, rest int) {
	text := func(position int, name string) string { return str(argument(args, kwargs, position, name)) }
	subject := args[0]
	switch name {
	case "replace":
		old := text(1, "")
		if !subject.IsString() || !argument(args, nil, 1, "").IsString() {
			old = "" // the engine prints those in its own way, so expect it everywhere
		}
		m.fits(strings.Count(str(subject), old), len(text(2, "")))
	case "indent":
		for _, width := range []jinja.Value{argument(args, nil, 1, ""), kwargs["width"]} {
			if width.IsString() || width.IsFloat() {
				panic("indent: the width is not an integer")
			}
			m.fits(strings.Count(str(subject), "\n")+1, max(int(integer(width)), itemBytes))
		}
	case "join":
		m.fits(length(subject), len(text(1, "d"))+1)
		m.reserve(length(subject), itemBytes)
	case "split":
		if separator := argument(args, nil, 1, ""); separator.IsString() {
			m.reserve(strings.Count(str(subject), separator.AsString()), pieceBytes)
		} else {
			m.reserve(size, pieceBytes)
		}
	case "list", "batch", "dictsort", "fromjson", "from_json":
		m.reserve(length(subject), 2*pieceBytes)
	case "sort", "min", "max": // whose comparisons parse strings as numbers
		m.spend(64*walk + size)
	case "select", "reject", "selectattr", "rejectattr":
		m.spend(length(subject) * (rest / 16))
	case "strip", "lstrip", "rstrip", "trim":
		m.spend(walk * (rest / 16))
	}
}

// length is how many items a value has, or for a string how many bytes.
func length(v jinja.Value) int {
	switch {
	case v.IsString():
		return len(v.AsString())
	case v.IsList():
		return v.AsList().Len()
	case v.IsDict():
		return v.AsDict().Len()
	}
	return 0
}

var placeholder = regexp.MustCompile(`\{\d*\}`)

// format fills each placeholder once. The engine would also fill those that an argument brings.
func (m *meter) format(pattern string, args list) jinja.Value {
	m.spend(len(pattern))
	next, size := 0, 0
	return jinja.NewString(placeholder.ReplaceAllStringFunc(pattern, func(hole string) string {
		i, err := strconv.Atoi(hole[1 : len(hole)-1])
		if err != nil {
			i, next = next, next+1
		}
		if i >= len(args) {
			return hole
		}
		text := m.text(args[i])
		size += len(text)
		m.fits(size, 1)
		return text
	}))
}
