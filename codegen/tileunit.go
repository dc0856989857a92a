package codegen

import "github.com/crown/crown/ir"

// tileUnit multiplies with [ir.OpMMA], a whole product at a time. Its registers are filled only from memory, so the first
// factors must be plain loads, and the sums come back through scratch.
type tileUnit struct {
	limit ir.Shape
	shape ir.Shape // of the first product that it has taken, which all must share

	sums ir.Memory
	used int // how many products have been emitted
}

// sumSlots is how many products' sums have places of their own in scratch, so that one need not wait for the last.
const sumSlots = 4

func (u *tileUnit) takes(p byteProduct) bool {
	words := p[0].words
	shape := ir.Shape{M: u.limit.M, N: len(p), K: 4 * len(words)}
	if shape.N < 2 || shape.N > u.limit.N || len(words) < 2 || shape.K > u.limit.K || u.shape != (ir.Shape{}) && shape != u.shape {
		return false
	}
	columns := make([]*ir.Node, len(p))
	for i, c := range p {
		columns[i] = c.from
	}
	if !areLines(words, 4, 4*shape.M) || !areLines(columns, 0, shape.K) {
		return false
	}
	u.shape = shape
	return true
}

// areLines reports whether the nodes are loads that start lines of some bytes, evenly spaced and apart.
func areLines(loads []*ir.Node, stride, bytes int) bool {
	pitch := int(loads[1].Imm - loads[0].Imm)
	for i, n := range loads {
		if !isInputWord(n, stride) || !lies(n, i*pitch, loads[0]) {
			return false
		}
	}
	return pitch >= bytes
}

func (u *tileUnit) multiply(r *ir.Rewriter, p byteProduct, image func(*ir.Node) ir.Value, yield func(dotChain, ir.Value)) {
	line := int32(4 * u.shape.M)
	size := line * int32(u.shape.N)
	if u.used == 0 {
		u.sums = r.Scratch("matrix_sums", sumSlots*int(size))
	}
	slot, base := int32(u.used%sumSlots)*size, r.Emit(ir.Node{Op: ir.OpBase, Buffer: u.sums.Buffer})
	u.used++

	load := func(e ir.Elem, first, second *ir.Node) ir.Value {
		return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: first.Buffer, Elem: e, Imm: first.Imm, Stride: second.Imm - first.Imm}, image(first.Args[0]))
	}
	rows, columns := load(ir.U8A, p[0].words[0], p[0].words[1]), load(ir.I8B, p[0].from, p[1].from)
	sums := r.Emit(ir.Node{Op: ir.OpMMA}, rows, columns, r.Emit(ir.Node{Op: ir.OpConst, Type: ir.FragmentI}))
	r.Emit(ir.Node{Op: ir.OpStore, Buffer: u.sums.Buffer, Elem: ir.I32C, Imm: slot, Stride: line}, base, sums)
	for i, c := range p {
		sum := r.Emit(ir.Node{Op: ir.OpLoad, Buffer: u.sums.Buffer, Elem: ir.I32, Imm: slot + int32(i)*line, Stride: 4}, base)
		yield(c, sum.Add(image(c.start)))
	}
}
