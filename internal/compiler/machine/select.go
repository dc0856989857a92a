package machine

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/crown/crown/ir"
)

// selector turns nodes into instructions on virtual registers.
type selector struct {
	survey
	program *Program
	target  Target
	err     error

	// blocks has the code so far of the kernel's body and of each open loop. A loop joins its parent only when it is
	// complete, so what is added to the parent meanwhile comes before the loop.
	blocks    [][]*Inst
	scalars   map[*ir.Node]Operand
	vectors   map[part]Operand
	masks     map[part]Operand // conditions as 64-bit lanes
	constants map[int32]Operand
	tables    map[string]Operand
	ramps     map[int32]Operand // the lane's number times a stride
	labels    int32
	tiles     tileFile

	soon     []*ir.Node // the next few nodes
	lastUser map[*ir.Node]*ir.Node
}

// reach is for how many nodes a loaded word is worth its register. One that is wanted later is loaded again.
const reach = 8

func selectAll(k *ir.Kernel, t Target) (*Program, error) {
	s := &selector{
		survey: newSurvey(k), program: &Program{Name: k.Name, Lanes: k.Lanes, staging: 1}, target: t,
		blocks: make([][]*Inst, 1), scalars: map[*ir.Node]Operand{}, vectors: map[part]Operand{}, masks: map[part]Operand{},
		constants: map[int32]Operand{}, tables: map[string]Operand{}, ramps: map[int32]Operand{},
	}
	s.body(k.Body, nil)
	s.program.Insts = s.blocks[0]
	return s.program, s.err
}

func (s *selector) failf(n *ir.Node, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("%s: %s", cmp.Or(n.Position(), n.String()), fmt.Sprintf(format, args...))
	}
}

func (s *selector) here() int { return len(s.blocks) - 1 }

func (s *selector) emit(depth int, in *Inst) Operand {
	if in.Kind <= Move && s.target.Form(in).Temp {
		in.Temp = s.program.newReg(Vector).Reg
	}
	s.blocks[depth] = append(s.blocks[depth], in)
	return in.Dst
}

// fresh moves src into a new register.
func (s *selector) fresh(depth int, c Class, src Operand) Operand {
	return s.emit(depth, move(s.program.newReg(c), src))
}

func (s *selector) body(body, next []*ir.Node) {
	order, lastUser := s.order(body, next, s.here())
	for i, n := range order {
		s.soon, s.lastUser = order[i+1:min(i+1+reach, len(order))], lastUser
		switch {
		case n.Op == ir.OpLoop:
			clear(s.tiles.holds[:])
			s.loop(n)
			clear(s.tiles.holds[:])
		case n.Type.IsFragment():
		case n.Elem.Type().IsFragment():
			s.storeProduct(n)
		case n.Op.Stores():
			s.store(n)
		case n.Op == ir.OpPrefetch:
			s.emit(s.here(), &Inst{Op: n.Op, Src: []Operand{s.address(n, 0)}})
		case n.Op == ir.OpBarrier:
		case s.pointer[n.ID]:
			s.advance(n)
		default:
			for half := range s.halves(n) {
				s.vectors[part{n, half}] = s.value(n, half)
			}
		}
	}
}

// value selects the instructions for one register of a node.
func (s *selector) value(n *ir.Node, half int) Operand {
	op, count, shifts := asShift(n)
	switch {
	case n.Op.Loads():
		return s.load(n, half)
	case n.Op == ir.OpCast, shifts && count == 0:
		return s.vector(n.Args[0], half)
	case shifts:
		return s.compute(n, op, half, n.Args[:1], Operand{Imm: int64(count)})
	case n.Op == ir.OpLookup:
		return s.lookup(n)
	case n.Type == ir.Int && (n.Op == ir.OpDiv || n.Op == ir.OpRem):
		return s.divide(n)
	}
	if v, ok := s.wide(n, half); ok {
		return v
	}
	return s.compute(n, n.Op, half, n.Args)
}

// loop tests at the bottom, and once more on entry if it may be empty.
func (s *selector) loop(n *ir.Node) {
	loop, outer := n.Loop, s.here()
	s.labels++
	label, index := s.labels, s.program.newReg(Scalar)
	name := labelName(loop.Axis, label)
	s.scalars[loop.Index] = index
	carried := s.parts(loop.Carried)
	for i, c := range carried {
		s.vectors[c] = s.program.newReg(Vector)
		s.vectors[part{loop.Results[i], c.half}] = s.vectors[c]
	}

	s.blocks = append(s.blocks, []*Inst{{Kind: Label, Imm: label, Name: name, Heat: heat(n)}})
	s.body(loop.Body, loop.Next)
	// Two rounds of copies hand on all values at once. Coalescing removes those that are not needed.
	next := map[part]Operand{}
	for i, c := range carried {
		next[c] = s.fresh(outer+1, Vector, s.vector(loop.Next[i], c.half))
	}
	for _, c := range carried {
		s.emit(outer+1, move(s.vectors[c], next[c]))
	}
	s.emit(outer+1, move(index, s.scalarOp(outer+1, ir.OpAdd, index, Operand{Imm: 1})))
	extent := s.scalarOrImm(n.Args[0])
	s.emit(outer+1, &Inst{Kind: Branch, Imm: label, Name: name, Heat: heat(n), Src: []Operand{index, extent}})
	code := s.blocks[outer+1]
	s.blocks = s.blocks[:outer+1]

	for i, c := range carried {
		s.emit(outer, move(s.vectors[c], s.initial(n.Args[1+i], c.half)))
	}
	s.emit(outer, move(index, Operand{}))
	if end := name + "_end"; n.MayBeEmpty() {
		s.emit(outer, &Inst{Kind: Branch, Imm: -label, Name: end, Src: []Operand{extent, {Imm: 1}}})
		code = append(code, &Inst{Kind: Label, Imm: -label, Name: end})
	}
	s.blocks[outer] = append(s.blocks[outer], code...)
}

// heat guesses eight iterations to a loop, or one if it only runs what another has left over.
func heat(n *ir.Node) int {
	if extent := n.Args[0]; extent.Op != ir.OpConst && extent.Range.Max < ir.Partials {
		return 0
	}
	return 3
}

// labelName differs for each loop, and is never a register's name, which Go's assemblers write in upper case.
func labelName(axis string, number int32) string {
	if unicode.IsDigit(rune(axis[len(axis)-1])) {
		axis += "_"
	}
	return fmt.Sprintf("%s%d", strings.ToLower(axis), number)
}

// compute selects one vector instruction for n. Extra sources follow the arguments.
func (s *selector) compute(n *ir.Node, op ir.Op, half int, args []*ir.Node, extra ...Operand) Operand {
	in := &Inst{Op: op, Imm: n.Imm, Type: ir.Int, Dst: s.program.newReg(Vector)}
	if len(args) > 0 {
		in.Type = args[0].Type
	}
	form := s.target.Form(in)
	if form.Constant != 0 {
		extra = append(extra, s.constant(form.Constant))
	}
	if form.Table != "" {
		extra = append(extra, s.table(form.Table))
	}

	// Overwrite a source that dies here if there is a choice, which makes the copy below disappear.
	tied := -1
	if len(form.Tied) > 0 {
		tied = form.Tied[max(0, slices.IndexFunc(form.Tied, func(i int) bool { return s.lastUser[args[i]] == n }))]
	}
	for i, a := range args {
		switch {
		case i == tied:
			in.Src = append(in.Src, s.emit(s.here(), move(in.Dst, s.initial(a, half))))
		case slices.Contains(form.Memory, i) && !in.touchesMemory() && s.inMemory(a, half) && !s.wantedSoon(a) && (a.Stride != 0 || form.Broadcast):
			in.Src = append(in.Src, s.address(a, half))
		default:
			in.Src = append(in.Src, s.vector(a, half))
		}
	}
	for _, a := range args {
		if s.isWord(a) && !s.wantedSoon(a) && half+1 == s.halves(n) {
			delete(s.vectors, part{a, 0})
			delete(s.vectors, part{a, 1})
		}
	}
	in.Src = append(in.Src, extra...)
	return s.emit(s.here(), in)
}

// table returns a register with these bytes in each 128 bits, which is filled outside all loops.
func (s *selector) table(bytes string) Operand {
	if _, ok := s.tables[bytes]; !ok {
		w := (&ir.Node{Table: bytes}).TableWords()
		low, high := Operand{Imm: int64(w[0]) | int64(w[1])<<32}, Operand{Imm: int64(w[2]) | int64(w[3])<<32}
		s.tables[bytes] = s.vectorOp(0, ir.OpConst, ir.Int, low, high)
	}
	return s.tables[bytes]
}

// lookup shuffles the bytes of a table. An instruction always looks up four bytes.
func (s *selector) lookup(n *ir.Node) Operand {
	bytes := s.compute(n, n.Op, 0, n.Args, s.table(n.Table))
	if n.Imm == 1 {
		return bytes
	}
	return s.vectorOp(s.here(), ir.OpAnd, ir.Int, bytes, s.constant(0xff))
}

// vectorOp adds an instruction that overwrites no source.
func (s *selector) vectorOp(depth int, op ir.Op, t ir.Type, src ...Operand) Operand {
	return s.emit(depth, &Inst{Op: op, Type: t, Dst: s.program.newReg(Vector), Src: src})
}

// asShift matches a shift by a constant, or a product or quotient that is one.
func asShift(n *ir.Node) (op ir.Op, count int, ok bool) {
	if len(n.Args) != 2 {
		return 0, 0, false
	}
	c, ok := n.Args[1].Const()
	switch power := ok && c > 0 && c&(c-1) == 0; n.Op {
	case ir.OpShl, ir.OpShr:
		return n.Op, c, ok
	case ir.OpMul:
		return ir.OpShl, bits.TrailingZeros(uint(c)), power
	case ir.OpDiv:
		return ir.OpShr, bits.TrailingZeros(uint(c)), power
	}
	return 0, 0, false
}

// isWord reports whether n is a lazy load in the current loop that needs no conversion, and so costs little to repeat.
func (s *selector) isWord(n *ir.Node) bool {
	return n.Op == ir.OpLoad && s.lazy[n.ID] && n.Elem.Size() >= 4 && s.depth[n.ID] == s.here()
}

// inMemory reports whether n is such a word, and is not in a register at present.
func (s *selector) inMemory(n *ir.Node, half int) bool {
	_, held := s.vectors[s.part(n, half)]
	return s.isWord(n) && !held
}

func (s *selector) wantedSoon(n *ir.Node) bool {
	return slices.ContainsFunc(s.soon, func(user *ir.Node) bool { return slices.Contains(user.Args, n) })
}

// initial is the cheapest source from which to fill a register with n.
func (s *selector) initial(n *ir.Node, half int) Operand {
	switch {
	case n.Op == ir.OpConst && n.Imm == 0:
		return Operand{}
	case s.inMemory(n, half):
		return s.address(n, half)
	}
	return s.vector(n, half)
}

// vector returns the vector register that holds n for a half of the lanes, computing n first if it is lazy.
func (s *selector) vector(n *ir.Node, half int) Operand {
	p := s.part(n, half)
	if r, ok := s.vectors[p]; ok {
		return r
	}
	switch {
	case n.Op == ir.OpConst:
		return s.constant(n.Imm)
	case n.Op == ir.OpParam:
		s.vectors[p] = s.fresh(0, Vector, Operand{Reg: Args, Imm: paramAt(n), Memory: true, Elem: ir.I32, Uniform: true})
	case n.Op == ir.OpLoad && (!s.scalar[n.ID] || n.Elem.Size() == 4):
		s.vectors[p] = s.fresh(s.depth[n.ID], Vector, s.address(n, half))
	default:
		s.vectors[p] = s.fresh(s.depth[n.ID], Vector, s.scalarReg(n))
	}
	return s.vectors[p]
}

// constant returns a register with these bits in every lane, which is filled outside all loops.
func (s *selector) constant(bits int32) Operand {
	if _, ok := s.constants[bits]; !ok {
		s.constants[bits] = s.fresh(0, Vector, Operand{Imm: int64(bits)})
	}
	return s.constants[bits]
}
