package ptx

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// turing is the one shape of mma that needs no sm_80.
var turing = ir.Shape{M: 16, N: 8, K: 8}

// shapes are those of mma for the kernel's kind of factor.
func (e *emitter) shapes() []ir.Shape {
	if e.bytes {
		return []ir.Shape{{M: 16, N: 8, K: 16}, {M: 16, N: 8, K: 32}}
	}
	return []ir.Shape{turing, {M: 16, N: 8, K: 16}}
}

// sumTypes has what each register of a fragment of sums holds.
var sumTypes = map[ir.Type]ir.Type{ir.FragmentC: ir.Float, ir.FragmentI: ir.Int}

// fragmentWords is how many of each thread's registers a fragment takes.
func (e *emitter) fragmentWords(t ir.Type) int {
	switch lines, length := e.kernel.Matrix.Lines(t); {
	case sumTypes[t] != ir.Void:
		return lines * length / warp
	case e.bytes:
		return lines * length / 4 / warp
	default:
		return lines * length / 2 / warp
	}
}

// fragment emits the first of the nodes, which are the rest of a body.
func (e *emitter) fragment(nodes []*ir.Node) error {
	switch n := nodes[0]; {
	case e.values[n.ID] != nil: // it came with an earlier load
	case n.Op == ir.OpConst:
		e.bind(n, slices.Repeat([]string{e.compute(temporary, "mov.b32", "0")}, e.fragmentWords(n.Type))...)
	case n.Op == ir.OpMMA:
		e.multiply(n)
	case n.Buffer == nil:
		e.elementwise(n)
	case n.Elem.IsBroadcast():
		e.broadcast(n)
	case sumTypes[n.Elem.Type()] != ir.Void:
		e.moveSums(n)
	case n.Op == ir.OpLoad:
		e.loadFactors(n, twin(nodes))
	default:
		return fmt.Errorf("a %v of %v has no PTX form before sm_90", n.Op, n.Elem)
	}
	return nil
}

func (e *emitter) multiply(n *ir.Node) {
	s, operand := e.kernel.Matrix, func(n *ir.Node) string { return vector(e.values[n.ID]) }
	types := map[ir.Type]string{ir.FragmentC: "f32.f16.f16.f32", ir.FragmentI: "s32.s8.s8.s32"}[n.Type]
	e.bind(n, e.freshWords(e.fragmentWords(n.Type))...)
	e.do(fmt.Sprintf("mma.sync.aligned.m%dn%dk%d.row.col.%s", s.M, s.N, s.K, types),
		operand(n), operand(n.Args[0]), operand(n.Args[1]), operand(n.Args[2]))
}

// elementwise makes each distinct result once, since a broadcast has each of its values in two registers.
func (e *emitter) elementwise(n *ir.Node) {
	instruction, results, made := instructions[sumTypes[n.Args[0].Type]][n.Op], make([]string, e.fragmentWords(n.Type)), map[string]string{}
	for i := range results {
		var args []string
		for _, a := range n.Args {
			args = append(args, e.values[a.ID][i])
		}
		key := vector(args)
		if made[key] == "" {
			made[key] = e.compute(temporary, instruction, args...)
		}
		results[i] = made[key]
	}
	e.bind(n, results...)
}

// A digit of a thread's number, lane / unit % radix, moves its address by so many bytes. Unit and radix are powers of two.
type digit struct{ unit, radix, bytes int }

// place is a thread's own address within the fragment that n loads or stores, so many bytes on.
func (e *emitter) place(n *ir.Node, offset int, digits ...digit) string {
	return e.addressFrom(e.lanePlace(n.Buffer, digits), access.Base{Buffer: n.Buffer, Node: n.Args[0]}, int(n.Imm)+offset)
}

// lanePlace returns a register with the buffer's start, moved by the digits. All the fragments of one layout share it.
func (e *emitter) lanePlace(buf *ir.Buffer, digits []digit) string {
	key := fmt.Sprint(buf.Name, digits)
	if e.lanePlaces[key] == "" {
		e.inHead(func() {
			at := e.starts[buf]
			for _, d := range digits {
				v := e.compute(temporary, "shr.u32", lane, fmt.Sprint(bits.TrailingZeros(uint(d.unit))))
				at = e.compute(temporary, "mad.lo.s32", e.compute(temporary, "and.b32", v, fmt.Sprint(d.radix-1)), fmt.Sprint(d.bytes), at)
			}
			e.lanePlaces[key] = at
		})
	}
	return e.lanePlaces[key]
}

// loadFactors reads blocks of 8 lines of 16 bytes, for each line of which one thread gives the address. mma wants the blocks
// that share their k side by side. On sm_75 the threads whose address is not used must have a valid one too.
func (e *emitter) loadFactors(n, twin *ir.Node) {
	lines, length := e.kernel.Matrix.LinesOf(n.Elem)
	stride, across, words := int(n.Stride), length*n.Elem.Size()/16, e.freshWords(e.fragmentWords(n.Type))
	digits, trans := []digit{{1, lines, stride}, {lines, across, 16}}, ""
	if n.Elem == ir.F16AT {
		digits, trans = []digit{{1, 8, stride}, {8, across, 16}, {8 * across, lines / 8, 8 * stride}}, ".trans"
	}
	e.bind(n, words...)
	if twin != nil && len(words) < 4 && e.values[twin.ID] == nil {
		e.bind(twin, e.freshWords(len(words))...)
		digits, words = append(digits, digit{8 * len(words), 2, int(twin.Imm - n.Imm)}), slices.Concat(words, e.values[twin.ID])
	}
	e.do(fmt.Sprintf("ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16", len(words), trans), vector(words), e.place(n, 0, digits...))
}

// twin returns the next load that differs from the first of the nodes only in its constant, if memory stays as it is until then.
// One ldmatrix can take two small fragments.
func twin(nodes []*ir.Node) *ir.Node {
	n := nodes[0]
	for _, other := range nodes[1:] {
		if other.Type == ir.Void {
			break
		}
		if other.Buffer == n.Buffer && other.Elem == n.Elem && other.Args[0] == n.Args[0] && other.Stride == n.Stride {
			return other
		}
	}
	return nil
}

// Of mma's sums, thread 4g + t has columns 2t and 2t + 1 of row g, and then those of row g + 8.
func byRow(bytes int) digit    { return digit{4, 8, bytes} }
func byColumn(bytes int) digit { return digit{1, 4, 2 * bytes} }

// moveSums loads or stores them. A column is a line.
func (e *emitter) moveSums(n *ir.Node) {
	if n.Op == ir.OpLoad {
		e.bind(n, e.freshWords(4)...)
	}
	for i := range 4 {
		address := e.place(n, i/2*8*4+i%2*int(n.Stride), byRow(4), byColumn(int(n.Stride)))
		if n.Op == ir.OpLoad {
			e.do("ld.shared.b32", e.values[n.ID][i], address)
		} else {
			e.do("st.shared.b32", address, e.values[n.Args[1].ID][i])
		}
	}
}

func (e *emitter) broadcast(n *ir.Node) {
	w := e.freshWords(2)
	if n.Elem == ir.F32N || n.Elem == ir.I32N {
		e.do("ld.shared.v2.b32", vector(w), e.place(n, 0, byColumn(4)))
		e.bind(n, w[0], w[1], w[0], w[1])
		return
	}
	for i, word := range w {
		e.do("ld.shared.b32", word, e.place(n, i*8*4, byRow(4)))
	}
	e.bind(n, w[0], w[0], w[1], w[1])
}
