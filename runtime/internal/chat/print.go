package chat

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// A printer prints a value as Python's repr does, or its json.dumps. It panics at a limit, as the [meter] does.
type printer struct {
	strings.Builder
	json, ascii, sorted, indented bool
	indent, comma, colon          string
}

// str prints a value as Python's str does.
func str(v jinja.Value) string {
	switch {
	case v.IsUndefined():
		return ""
	case v.IsString():
		return v.AsString()
	}
	w := printer{comma: ", ", colon: ": "}
	w.value(v, 0)
	return w.String()
}

// toJSON is transformers' filter: tojson(ensure_ascii=False, indent=None, separators=None, sort_keys=False).
func toJSON(args list, kwargs dict) (jinja.Value, error) {
	w := printer{json: true, comma: ", ", colon: ": "}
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
	w.value(args[0], 0)
	return jinja.NewString(w.String()), nil
}

func (w *printer) value(v jinja.Value, depth int) {
	switch {
	case depth > maxDepth:
		panic(errTooDeep)
	case w.Len() > maxValue:
		panic(errTooLarge)
	case w.json && v.IsUndefined():
		panic("tojson: the value is undefined")
	case w.json && v.IsNone():
		w.WriteString("null")
	case w.json && v.IsBool():
		w.WriteString(strconv.FormatBool(v.AsBool()))
	case v.IsString():
		w.quote(v.AsString())
	case v.IsFloat():
		w.WriteString(reprFloat(v.AsFloat()))
	case v.IsCallable():
		w.WriteString(v.AsCallable().Name) // see bigInt
	case v.IsList():
		w.container("[]", length(v), depth, v.AsList().Get)
	case v.IsDict():
		keys := v.AsDict().OrderedKeys()
		if w.sorted {
			slices.Sort(keys)
		}
		w.container("{}", len(keys), depth, func(i int) jinja.Value {
			w.quote(keys[i])
			w.WriteString(w.colon)
			return v.AsDict().Data[keys[i]]
		})
	default:
		w.WriteString(v.String())
	}
}

func (w *printer) container(brackets string, n, depth int, item func(int) jinja.Value) {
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
		w.value(item(i), depth+1)
	}
	newline(depth)
	w.WriteByte(brackets[1])
}

func (w *printer) quote(s string) {
	quote, escaped := '\'', "\\\n\r\t"
	if w.json {
		quote, escaped = '"', "\\\n\r\t\b\f"
	} else if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	w.WriteRune(quote)
	for _, r := range s {
		switch i := strings.IndexRune(escaped, r); {
		case r == quote:
			w.Write([]byte{'\\', byte(r)})
		case i >= 0:
			w.Write([]byte{'\\', `\nrtbf`[i]})
		case w.json && (r < ' ' || w.ascii && r > '~'):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(w, `\u%04x`, unit)
			}
		case w.json || unicode.IsPrint(r):
			w.WriteRune(r)
		case r <= 0xff:
			fmt.Fprintf(w, `\x%02x`, r)
		case r <= 0xffff:
			fmt.Fprintf(w, `\u%04x`, r)
		default:
			fmt.Fprintf(w, `\U%08x`, r)
		}
	}
	w.WriteRune(quote)
}

func reprFloat(f float64) string {
	if a := math.Abs(f); a != 0 && a < 1e-4 || a >= 1e16 {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	s := strconv.FormatFloat(f, 'f', -1, 64)
	if f == math.Trunc(f) {
		s += ".0"
	}
	return s
}
