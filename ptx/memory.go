package ptx

import (
	"fmt"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// An input never changes during a launch, so it may go through the read-only cache.
var spaces = map[ir.Access]string{ir.Input: ".global.nc", ir.Output: ".global", ir.Scratch: ".shared"}

var widths = map[int]string{1: ".u8", 2: ".u16", 4: ".b32", 8: ".v2.b32", 16: ".v4.b32"}

// A pointerKey names a register that holds a base, added to the register start.
type pointerKey struct {
	access.Base
	start string
}

// address is base + offset as an operand. A base may be negative.
func (e *emitter) address(b access.Base, offset int) string {
	return e.addressFrom(e.starts[b.Buffer], b, offset)
}

func (e *emitter) addressFrom(start string, b access.Base, offset int) string {
	key := pointerKey{b, start}
	if e.pointers[key] == "" {
		at := e.register(b.Node)
		if b.Stride != 0 {
			at = e.compute(temporary, "mad.lo.s32", lane, fmt.Sprint(b.Stride), at)
		}
		if b.Buffer.Access == ir.Scratch {
			e.pointers[key] = e.compute(temporary, "add.s32", start, at)
		} else {
			e.pointers[key] = e.compute(pointer, "add.s64", start, e.compute(pointer, "cvt.s64.s32", at))
		}
	}
	return displaced(e.pointers[key], offset)
}

func displaced(register string, offset int) string {
	if offset == 0 {
		return "[" + register + "]"
	}
	return fmt.Sprintf("[%s+%d]", register, offset)
}

// guard is what goes before the instruction of an access with a condition.
func (e *emitter) guard(n *ir.Node) string {
	if n.Op != ir.OpLoadIf && n.Op != ir.OpStoreIf {
		return ""
	}
	return "@" + e.compute(predicate, "setp.ne.s32", e.operand(n.Args[len(n.Args)-1]), "0") + " "
}

// read returns the word that holds a piece, or 0 where the guard fails.
func (e *emitter) read(p access.Piece, guard string) string {
	if words := e.reads[p.Read]; words != nil && p.Shared {
		return words[p.Word]
	}
	address, words := e.address(p.Base, p.Offset), e.freshWords((p.Size+3)/4)
	to := words[0]
	if len(words) > 1 {
		to = vector(words)
	}
	if guard != "" {
		e.do("mov.b32", to, "0")
	}
	e.do(guard+"ld"+spaces[p.Buffer.Access]+widths[p.Size], to, address)
	if p.Shared {
		e.reads[p.Read] = words
	}
	return words[p.Word]
}

func (e *emitter) load(n *ir.Node) {
	guard, pieces := e.guard(n), e.words.Pieces(n)
	word, bit := e.read(pieces[0], guard), pieces[0].Bit
	if len(pieces) > 1 {
		word, bit = e.join(word, pieces, guard), 0
	}
	switch n.Elem {
	case ir.I32, ir.F32:
		e.define(n, "mov.b32", word)
	case ir.I8:
		e.define(n, "bfe.s32", word, fmt.Sprint(bit), "8")
	case ir.F16:
		halves := []string{e.fresh(halfWord), e.fresh(halfWord)}
		e.do("mov.b32", vector(halves), word)
		e.define(n, "cvt.f32.f16", halves[bit/16])
	case ir.BF16:
		if bit == 0 {
			e.define(n, "shl.b32", word, "16")
		} else {
			e.define(n, "and.b32", word, "0xffff0000")
		}
	default:
		e.define(n, "bfe.u32", word, fmt.Sprint(bit), fmt.Sprint(8*n.Elem.Size()))
	}
}

// join puts an element together that may not be aligned. first holds its first piece.
func (e *emitter) join(first string, pieces []access.Piece, guard string) string {
	field := func(word string, p access.Piece) string {
		return e.compute(temporary, "bfe.u32", word, fmt.Sprint(p.Bit), fmt.Sprint(p.Bits))
	}
	sum := field(first, pieces[0])
	for i, p := range pieces[1:] {
		sum = e.compute(temporary, "or.b32", sum, e.compute(temporary, "shl.b32", field(e.read(p, guard), p), fmt.Sprint((i+1)*p.Bits)))
	}
	return sum
}

func (e *emitter) store(n *ir.Node) {
	v := e.register(n.Args[1])
	if n.Elem == ir.F16 {
		v = e.compute(halfWord, "cvt.rn.f16.f32", v)
	}
	address := e.address(access.BaseOf(n), int(n.Imm))
	e.do(e.guard(n)+"st"+spaces[n.Buffer.Access]+widths[n.Elem.Size()], address, v)
}
