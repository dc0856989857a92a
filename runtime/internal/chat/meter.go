package chat

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"
)

// A model file is untrusted, running out of stack or memory cannot be recovered from, and the engine has no limits.
const (
	maxSource = 1 << 20  // bytes of a template
	maxDepth  = 200      // of blocks, expressions, calls and values
	maxRange  = 100_000  // as in Jinja's sandbox
	maxValue  = 32 << 20 // bytes of one value, and of the prompt
)

// What things cost, roughly.
const (
	bytesInStep = 256 // that are read
	itemBytes   = 24  // in a list
	pieceBytes  = 64  // a variable, an entry of a dictionary, or a new short string in a list
	scopeBytes  = 512 // of a loop or a macro, which a template can hold on to
)

var (
	errTooDeep  = fmt.Errorf("nesting is deeper than %d levels", maxDepth)
	errTooLong  = errors.New("it takes too many steps: it loops without end, or there are too many messages")
	errTooLarge = fmt.Errorf("it makes a value of more than %d MiB, or too much in all for a conversation of this size", maxValue>>20)
)

// A meter stops one rendering at the end of its budget. It does so by panicking, because the engine drops some errors.
type meter struct {
	budget
	depth    int         // of calls
	receiver jinja.Value // of the method that is being looked up
}

func (m *meter) spend(steps int) {
	if m.steps -= steps; m.steps < 0 {
		panic(errTooLong)
	}
}

// reserve pays for count things of a size.
func (m *meter) reserve(count, size int) {
	if count <= 0 || size <= 0 {
		return
	}
	if count > m.bytes/size {
		panic(errTooLarge)
	}
	m.bytes -= count * size
}

// fits refuses a value before it is made.
func (m *meter) fits(count, size int) {
	if size > 0 && count > min(m.bytes, maxValue)/size {
		panic(errTooLarge)
	}
}

// made pays for a new value, but not for the older ones that it holds.
func (m *meter) made(v jinja.Value) jinja.Value {
	switch {
	case v.IsString():
		m.fits(len(v.AsString()), 1)
		m.reserve(len(v.AsString()), 1)
	case v.IsList():
		m.reserve(v.AsList().Len()+2, itemBytes)
	case v.IsDict():
		m.reserve(1, scopeBytes)
		for _, key := range v.AsDict().Keys {
			m.reserve(1, pieceBytes+len(key))
		}
	}
	return v
}

// scan pays for a walk over all of some values, and returns about how long they are in print. After it they can be
// compared or printed: none holds itself, or the same list so often that it is huge.
func (m *meter) scan(values ...jinja.Value) (size int) {
	for _, v := range values {
		size = m.walk(v, 0, size)
	}
	m.spend(size / bytesInStep)
	return size
}

func (m *meter) walk(v jinja.Value, depth, size int) int {
	switch m.spend(1); {
	case depth > maxDepth:
		panic(errTooDeep)
	case v.IsString():
		size += len(v.AsString())
	case v.IsCallable():
		size += len(v.AsCallable().Name)
	case v.IsList():
		for _, item := range v.AsList().Items {
			size = m.walk(item, depth+1, size+len(", "))
		}
	case v.IsDict():
		for key, item := range v.AsDict().Data {
			size = m.walk(item, depth+1, size+len(key)+len("'': , "))
		}
	}
	m.fits(size, 1)
	return size
}

// text is [str] of a value that may be hostile.
func (m *meter) text(v jinja.Value) string {
	if v.IsList() || v.IsDict() {
		m.scan(v)
	}
	return str(v)
}

// indexed pays for the engine's way with strings, which is to decode all of one to count or pick its characters.
func (m *meter) indexed(v jinja.Value) jinja.Value {
	if v.IsString() {
		m.spend(len(v.AsString()) / (bytesInStep / 4))
	}
	return v
}

// functions returns what a rewritten template calls.
func (m *meter) functions(now time.Time) dict {
	vars := dict{
		"range": jinja.NewCallable("range", boundedRange),
		"strftime_now": jinja.NewCallable("strftime_now", func(args list, kwargs dict) (jinja.Value, error) {
			format := str(argument(args, kwargs, 0, "format"))
			m.fits(len(format), 16) // about the most that a directive grows by
			return jinja.NewString(strftime.Format(format, now)), nil
		}),
	}
	define := func(name string, f func(args list) jinja.Value) {
		vars[ownPrefix+name] = jinja.NewCallable(ownPrefix+name, func(args list, _ dict) (jinja.Value, error) { return f(args), nil })
	}
	for name, f := range map[string]func(jinja.Value) jinja.Value{
		"made": m.made, "indexed": m.indexed, "call": m.call, "filter": m.filter, "bind": m.bind,
		"scan":     func(v jinja.Value) jinja.Value { m.scan(v); return v },
		"receiver": func(v jinja.Value) jinja.Value { m.receiver = v; return v },
	} {
		define(name, func(args list) jinja.Value { return f(args[0]) })
	}
	for name, f := range map[string]func(jinja.Value) jinja.Value{ // see stepped
		"step":  func(v jinja.Value) jinja.Value { return v },
		"keep":  func(v jinja.Value) jinja.Value { m.reserve(1, pieceBytes); return v },
		"print": func(v jinja.Value) jinja.Value { return m.made(jinja.NewString(m.text(v))) },
		"loop":  m.loop,
	} {
		define(name, func(args list) jinja.Value { m.spend(int(args[1].AsInt())); return f(args[0]) })
	}
	define("add", func(args list) jinja.Value { return m.add(args[0], args[1]) })
	define("concat", func(args list) jinja.Value { return m.concat(m.text(args[0]), m.text(args[1])) })
	define("multiply", func(args list) jinja.Value { return m.multiply(args[0], args[1]) })
	define("slice", m.slice)
	define("missing", func(args list) jinja.Value { // is itself the value of a parameter that was not given
		return jinja.NewBool(args[0].IsCallable() && args[0].AsCallable().Name == ownPrefix+"missing")
	})
	return vars
}

// loop pays for the list that the engine makes of anything else.
func (m *meter) loop(v jinja.Value) jinja.Value {
	m.reserve(1, scopeBytes)
	if !v.IsList() {
		m.reserve(length(v), pieceBytes)
	}
	return v
}

// call returns a function that counts its depth, and pays for its result.
func (m *meter) call(v jinja.Value) jinja.Value {
	if !v.IsCallable() {
		panic(fmt.Sprintf("it calls what is not a function: %.40q", m.text(v)))
	}
	f := v.AsCallable()
	if strings.HasPrefix(f.Name, ownPrefix) { // a method, which bind has seen to
		return v
	}
	return jinja.NewCallable(f.Name, func(args list, kwargs dict) (jinja.Value, error) {
		if m.spend(1 + len(args) + len(kwargs)); m.depth >= maxDepth {
			panic(errTooDeep)
		}
		if f.Name == "raise_exception" || f.Name == "joiner" || f.Name == "strftime_now" { // which print their arguments
			m.reserve(m.scan(withNamed(args, kwargs)...), 1)
		}
		m.reserve(1+len(args)+len(kwargs), pieceBytes)
		m.depth++
		result, err := f.Fn(args, kwargs)
		m.depth--
		return m.made(result), err
	})
}
