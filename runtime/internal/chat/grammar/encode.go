package grammar

import (
	"encoding/binary"
	"slices"
	"unicode"
)

// A style is how runes are written.
type style uint8

const (
	bare    style = iota // as UTF-8
	quoted               // as a JSON string, with no \u for printable ASCII
	liberal              // as a JSON string, with every escape
)

// A spelling writes the runes from lo to hi as digits, most significant first.
type spelling struct {
	lo, hi rune
	digits []digit
}

// A digit's i-th symbol adds i<<shift to the rune. A letter may have either case if anyCase.
type digit struct {
	symbols string
	shift   int
	anyCase bool
}

func byteDigit(first byte, n, shift int) digit {
	symbols := make([]byte, n)
	for i := range symbols {
		symbols[i] = first + byte(i)
	}
	return digit{symbols: string(symbols), shift: shift}
}

func hexDigit(shift int) digit { return digit{"0123456789abcdef", shift, true} }

var (
	utf8Forms = []*spelling{
		{0x80, 0x7ff, []digit{byteDigit(0xc0, 32, 6), byteDigit(0x80, 64, 0)}},
		{0x800, 0xffff, []digit{byteDigit(0xe0, 16, 12), byteDigit(0x80, 64, 6), byteDigit(0x80, 64, 0)}},
		{0x10000, unicode.MaxRune, []digit{byteDigit(0xf0, 8, 18), byteDigit(0x80, 64, 12), byteDigit(0x80, 64, 6), byteDigit(0x80, 64, 0)}},
	}
	hexForm = &spelling{0, 0xffff, []digit{hexDigit(12), hexDigit(8), hexDigit(4), hexDigit(0)}} // after \u
	// After \ud, and counted from U+10000.
	pairForm = &spelling{0x10000, unicode.MaxRune, []digit{
		{"89ab", 18, true}, hexDigit(14), hexDigit(10),
		{`\`, 10, false}, {"u", 10, false}, {"d", 10, true}, {"cdef", 8, true}, hexDigit(4), hexDigit(0),
	}}
)

const escaped, escapes = "\"\\/\b\f\n\r\t", `"\/bfnrt`

// An encoder makes the states that lie within a character. Equal ones are shared.
type encoder struct {
	*budget
	out    machine
	ids    map[string]int32 // by their edges
	chains map[chain]int32
}

// A chain is the rest of a spelling, when all its digits lead to one state.
type chain struct {
	form      *spelling
	place, to int32
}

// encode turns a machine over runes into one over their bytes.
func encode(b *budget, m machine, how style) *automaton {
	m = slices.Clone(m)
	for i := range m {
		b.spend(100 + 50*len(m[i].edges))
		m[i].edges = without(m[i].edges, 0xd800, 0xdfff) // surrogates are not characters
	}
	m = m.trimmed()
	e := encoder{budget: b, ids: map[string]int32{}, chains: map[chain]int32{}}
	if how != bare { // the opening quote counts as a character
		e.out = machine{{edges: []edge{{'"', '"', 2}}}, {final: true}}
	}
	first := int32(len(e.out))
	for i, distance := range m.plainRefusals().distances() {
		e.out.add(b, state{final: m[i].final && how == bare, whole: true, open: distance == endless})
	}
	for i, s := range m {
		for j := range s.edges {
			s.edges[j].to += first
		}
		var row []edge
		if how != bare {
			row = e.link(row, '\\', e.escapes(s.edges, how))
			if s.edges = plainEdges(s); s.final {
				row = append(row, edge{'"', '"', 1})
			}
		}
		row = append(row, without(s.edges, 0x80, unicode.MaxRune)...)
		for _, form := range utf8Forms {
			row = append(row, e.row(form, 0, 0, s.edges)...)
		}
		e.out[first+int32(i)].edges = tidy(row)
	}
	return e.out.trimmed().table(b).widened()
}

// plainEdges returns the edges of the characters that stand for themselves in a JSON string.
func plainEdges(s state) []edge {
	return without(without(without(s.edges, 0, 0x1f), '"', '"'), '\\', '\\')
}

// plainRefusals returns a machine that reads plain text as m does, and is final where m refuses a plain character.
func (m machine) plainRefusals() (plain machine) {
	for _, s := range m {
		edges, missing := plainEdges(s), unicode.MaxRune+1-0x800-0x20-2 // all but surrogates, controls, the quote and the backslash
		for _, e := range edges {
			missing -= e.hi - e.lo + 1
		}
		plain = append(plain, state{edges: edges, final: missing > 0})
	}
	return plain
}

// escapes returns what may follow a backslash.
func (e *encoder) escapes(edges []edge, how style) (row []edge) {
	for i, r := range escaped {
		if found := touching(edges, r, r); len(found) > 0 && (r != '/' || how == liberal) {
			row = append(row, edge{rune(escapes[i]), rune(escapes[i]), found[0].to})
		}
	}
	if how != liberal {
		edges = without(edges, ' ', '~')
	}
	// \ud begins both some single runes and all the pairs.
	afterD := append(e.row(hexForm, 1, 0xd000, edges), e.row(pairForm, 0, 0x10000, edges)...)
	afterU := e.row(hexForm, 0, 0, without(edges, 0xd000, 0xdfff))
	afterD = tidy(afterD)
	return e.link(row, 'u', e.link(e.link(afterU, 'd', afterD), 'D', afterD))
}

// link adds to row an edge on c, to a state with the edges in next.
func (e *encoder) link(row []edge, c rune, next []edge) []edge {
	if to := e.intern(next); to != nowhere {
		row = append(row, edge{c, c, to})
	}
	return row
}

// row returns the edges for the digit at place, when those before it add up to base.
func (e *encoder) row(form *spelling, place int32, base rune, edges []edge) (row []edge) {
	d := form.digits[place]
	if edges = touching(edges, max(base, form.lo), min(base+rune(len(d.symbols))<<d.shift-1, form.hi)); len(edges) == 0 {
		return nil
	}
	e.spend(12 * len(d.symbols))
	for i := range len(d.symbols) {
		lo := base + rune(i)<<d.shift
		to := e.after(form, place+1, lo, lo+1<<d.shift-1, edges)
		if to == nowhere {
			continue
		}
		c := rune(d.symbols[i])
		if row = append(row, edge{c, c, to}); d.anyCase && c >= 'a' {
			row = append(row, edge{c - 'a' + 'A', c - 'a' + 'A', to})
		}
	}
	return row
}

// after returns the state that reads the digits from place on, of a rune from lo to hi.
func (e *encoder) after(form *spelling, place int32, lo, hi rune, edges []edge) int32 {
	switch edges = touching(edges, max(lo, form.lo), min(hi, form.hi)); {
	case len(edges) == 0:
		return nowhere
	case int(place) == len(form.digits):
		return edges[0].to
	case lo < max(edges[0].lo, form.lo) || hi > min(edges[0].hi, form.hi):
		return e.intern(e.row(form, place, lo, edges))
	}
	key := chain{form, place, edges[0].to}
	to, ok := e.chains[key]
	if !ok {
		to = e.intern(e.row(form, place, lo, edges))
		e.chains[key] = to
	}
	return to
}

func (e *encoder) intern(row []edge) int32 {
	if len(row) == 0 {
		return nowhere
	}
	row = tidy(row)
	var key []byte
	for _, f := range row {
		key = binary.LittleEndian.AppendUint32(append(key, byte(f.lo), byte(f.hi)), uint32(f.to))
	}
	to, ok := e.ids[string(key)]
	if !ok {
		to = e.out.add(e.budget, state{edges: slices.Clone(row)})
		e.ids[string(key)] = to
	}
	return to
}
