package chat

import (
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// These operators are ours because their results must be paid for before they are made. Like the engine's, they take
// none and undefined values for nothing, where Python would fail.

func (m *meter) concat(a, b string) jinja.Value {
	m.fits(len(a)+len(b), 1)
	return m.made(jinja.NewString(a + b))
}

func (m *meter) add(a, b jinja.Value) jinja.Value {
	switch {
	case a.IsString() && b.IsNone():
		return a
	case a.IsNone() && b.IsString():
		return b
	case a.IsString() || b.IsString():
		return m.concat(m.text(a), m.text(b))
	case a.IsList() && b.IsList():
		m.fits(length(a)+length(b), itemBytes)
		return m.made(jinja.NewList(slices.Concat(a.AsList().Items, b.AsList().Items)))
	case a.IsFloat() || b.IsFloat():
		return jinja.NewFloat(float(a) + float(b))
	}
	return jinja.NewInt(integer(a) + integer(b))
}

func (m *meter) multiply(a, b jinja.Value) jinja.Value {
	if b.IsString() || b.IsList() {
		a, b = b, a
	}
	switch times := max(int(integer(b)), 0); {
	case a.IsString():
		m.fits(times, length(a))
		return m.made(jinja.NewString(strings.Repeat(a.AsString(), times)))
	case a.IsList():
		m.fits(times, length(a)*itemBytes)
		return m.made(jinja.NewList(slices.Repeat(a.AsList().Items, times)))
	case a.IsFloat() || b.IsFloat():
		return jinja.NewFloat(float(a) * float(b))
	}
	return jinja.NewInt(integer(a) * integer(b))
}

func integer(v jinja.Value) int64 {
	switch {
	case v.IsInt():
		return v.AsInt()
	case v.IsFloat():
		return int64(v.AsFloat())
	case v.IsBool() && v.AsBool():
		return 1
	}
	return 0
}

func float(v jinja.Value) float64 {
	if v.IsFloat() {
		return v.AsFloat()
	}
	return float64(integer(v))
}

// slice takes a value, a start, a stop and perhaps a step. The engine's would count all the way to a stop far past the end.
func (m *meter) slice(args list) jinja.Value {
	switch v := m.indexed(args[0]); {
	case v.IsString():
		return m.made(jinja.NewString(string(pick([]rune(v.AsString()), args[1:]))))
	case v.IsList():
		return m.made(jinja.NewList(pick(v.AsList().Items, args[1:])))
	}
	return jinja.Undefined()
}

func pick[T any](all []T, bounds list) (picked []T) {
	n := len(all)
	bound := func(i, fallback, least, most int) int {
		v := argument(bounds, nil, i, "")
		if v.IsNone() || v.IsUndefined() {
			return fallback
		}
		at := int(integer(v))
		if at < 0 && i < 2 {
			at += n
		}
		return min(max(at, least), most)
	}
	switch step := bound(2, 1, -n-1, n+1); {
	case step > 0:
		for i, stop := bound(0, 0, 0, n), bound(1, n, 0, n); i < stop; i += step {
			picked = append(picked, all[i])
		}
	case step < 0:
		for i, stop := bound(0, n-1, -1, n-1), bound(1, -1, -1, n-1); i > stop; i += step {
			picked = append(picked, all[i])
		}
	default:
		panic("a slice's step is zero")
	}
	return picked
}
