package msl

import (
	"fmt"
	"strings"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

var spaces = map[ir.Access]string{ir.Input: "const device", ir.Output: "device", ir.Scratch: "threadgroup"}

var (
	unsigned = map[int]string{1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}
	elements = map[ir.Elem]string{
		ir.F32: "float", ir.F16: "half", ir.I32: "uint", ir.U16: "ushort", ir.I8: "char", ir.U8: "uchar",
	}
)

// widen gives an element's value from a word that holds its bits and nothing else.
var widen = map[ir.Elem]string{
	ir.F32: "as_type<float>(%s)", ir.F16: "float(as_type<half>(ushort(%s)))", ir.BF16: "as_type<float>(%s << 16u)",
	ir.I32: "%s", ir.U16: "%s", ir.U8: "%s", ir.I8: "uint(int(char(%s)))",
}

// pointer is base + offset, as a pointer to the type. A base may be negative.
func (e *emitter) pointer(typ string, b access.Base, offset int) string {
	terms := []string{named(b.Buffer.Name)}
	if c, ok := b.Node.Const(); ok {
		offset += c
	} else if mayBeNegative(b.Node) {
		terms = append(terms, "int("+e.values[b.Node.ID]+")")
	} else {
		terms = append(terms, e.values[b.Node.ID])
	}
	if b.Stride != 0 {
		terms = append(terms, fmt.Sprintf("%d * int(lane)", b.Stride))
	}
	if offset != 0 {
		terms = append(terms, fmt.Sprint(offset))
	}
	return fmt.Sprintf("(%s %s*)(%s)", spaces[b.Buffer.Access], typ, strings.ReplaceAll(strings.Join(terms, " + "), "+ -", "- "))
}

// field is a piece's bits.
func (e *emitter) field(p access.Piece) string {
	word := "*" + e.pointer(unsigned[p.Size], p.Base, p.Offset)
	if p.Shared {
		if e.reads[p.Read] == "" {
			e.reads[p.Read] = e.temporary(unsigned[p.Size], word)
		}
		word = e.reads[p.Read]
	}
	switch {
	case p.Size < 4:
		return "uint(" + word + ")"
	case p.Size > 4:
		word += "." + "xyzw"[p.Word:p.Word+1]
	}
	if p.Bits < 32 {
		return fmt.Sprintf("extract_bits(%s, %du, %du)", word, p.Bit, p.Bits)
	}
	return word
}

// element is the expression for what n loads.
func (e *emitter) element(n *ir.Node) string {
	pieces := e.words.Pieces(n)
	if p := pieces[0]; p.Size == n.Elem.Size() && len(pieces) == 1 && elements[n.Elem] != "" {
		v := "*" + e.pointer(elements[n.Elem], p.Base, p.Offset)
		if elements[n.Elem] != types[n.Type] {
			v = types[n.Type] + "(" + v + ")"
		}
		return v
	}
	bits := e.field(pieces[0])
	for i, p := range pieces[1:] {
		bits = fmt.Sprintf("(%s | %s << %du)", bits, e.field(p), (i+1)*p.Bits)
	}
	return fmt.Sprintf(widen[n.Elem], bits)
}

func (e *emitter) load(n *ir.Node) {
	if v := e.element(n); n.Op == ir.OpLoadIf {
		e.define(n, "%s != 0u ? %s : %s", e.values[n.Args[1].ID], v, literal(&ir.Node{Type: n.Type}))
	} else {
		e.define(n, "%s", v)
	}
}

func (e *emitter) store(n *ir.Node) {
	typ, v, guard := elements[n.Elem], e.values[n.Args[1].ID], ""
	if typ != types[n.Args[1].Type] {
		v = typ + "(" + v + ")"
	}
	if n.Op == ir.OpStoreIf {
		guard = fmt.Sprintf("if (%s != 0u) ", e.values[n.Args[2].ID])
	}
	e.line("%s*%s = %s;", guard, e.pointer(typ, access.BaseOf(n), int(n.Imm)), v)
}
