package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// pack removes [ir.OpPack]. Where its four bytes are computed alike from four adjacent bytes of memory, it computes
// them together from one word.
func pack(k *ir.Kernel, _ Schedule, _ Target) ir.Rule {
	changing := changingAround(k.Body, map[*ir.Node]footprint{})
	return func(old *ir.Rewriter, n *ir.Node) bool {
		if n.Op != ir.OpPack {
			return false
		}
		r := packer{old, changing[n]}
		var bytes quad
		for i, v := range r.Images(n.Args) {
			bytes[i] = v.Node
		}
		r.Bind(n, bytes.word(r))
		return true
	}
}

// A packer knows what memory may change between a byte's load and the word's.
type packer struct {
	*ir.Rewriter
	changing footprint
}

// changingAround notes, for each pack, what the body that it is in does to memory.
func changingAround(body []*ir.Node, notes map[*ir.Node]footprint) map[*ir.Node]footprint {
	all := footprintOf(&ir.Node{Op: ir.OpLoop, Loop: &ir.Loop{Body: body}})
	for _, n := range body {
		if notes[n] = all; n.Op == ir.OpLoop {
			changingAround(n.Loop.Body, notes)
		}
	}
	return notes
}

// quad is four integers of which only the low bytes matter.
type quad [4]*ir.Node

func (q quad) all(test func(*ir.Node) bool) bool {
	return !slices.ContainsFunc(q[:], func(n *ir.Node) bool { return !test(n) })
}

func (q quad) arg(i int) quad { return quad{q[0].Args[i], q[1].Args[i], q[2].Args[i], q[3].Args[i]} }

// constant returns the constant that all four are.
func (q quad) constant() (int, bool) {
	c, ok := q[0].Const()
	return c, ok && q.all(func(n *ir.Node) bool { return n == q[0] })
}

func everyByte(c int) int { return c & 0xff * 0x01010101 }

func (q quad) word(r packer) ir.Value {
	if q.all(func(n *ir.Node) bool { return n.Op == q[0].Op }) {
		if word, ok := q.together(r); ok {
			return word
		}
	}
	word := r.Int(0)
	for i, n := range q {
		word = word.Or(r.Value(n).And(0xff).Shl(8 * i))
	}
	return word
}

// together computes the word with the op that the four have in common.
func (q quad) together(r packer) (ir.Value, bool) {
	switch op := q[0].Op; op {
	case ir.OpLoad:
		if q.adjacent(r) {
			return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: q[0].Buffer, Elem: ir.I32}, r.Value(q[0].Args[0])), true
		}
	case ir.OpAnd, ir.OpOr, ir.OpXor:
		return r.Emit(ir.Node{Op: op}, q.arg(0).word(r), q.arg(1).word(r)), true
	case ir.OpLookup:
		if q.all(func(n *ir.Node) bool { return n.Imm == 0 && n.Table == q[0].Table }) {
			return r.Emit(ir.Node{Op: op, Imm: 1, Table: q[0].Table}, q.arg(0).word(r)), true
		}
	case ir.OpAdd:
		if c, ok := q.arg(1).constant(); ok && c&0x7f == 0 { // any carry leaves the byte
			return q.arg(0).word(r).Xor(everyByte(c)), true
		} else if ok && c < 0 && c > -128 && q.arg(0).all(func(n *ir.Node) bool { return n.Range.Within(0, 127-c) }) { // raised by 128, nothing carries
			return q.arg(0).word(r).Add(everyByte(c + 128)).Xor(everyByte(128)), true
		}
	case ir.OpShl:
		if c, ok := q.arg(1).constant(); ok {
			return q.arg(0).word(r).Shl(c).And(everyByte(0xff << c)), true
		}
	case ir.OpShr:
		if c, ok := q.arg(1).constant(); ok && q.arg(0).all(func(n *ir.Node) bool { return n.Range.Within(0, 255) }) {
			return q.arg(0).word(r).Shr(c).And(everyByte(0xff >> c)), true
		}
	}
	return ir.Value{}, false
}

// adjacent reports whether four loads read consecutive bytes that stay as they are.
func (q quad) adjacent(r packer) bool {
	for i, n := range q {
		if n.Buffer != q[0].Buffer || slices.Contains(r.changing, access{n.Buffer, true}) || n.Elem.Size() != 1 || n.Args[0] != r.Value(q[0].Args[0]).Add(i).Node {
			return false
		}
	}
	return true
}
