// Package machine turns a lane program into a list of CPU instructions with registers assigned. It does what amd64
// and arm64 have in common: ordering, choosing operands and allocating. A [Target] says what its instructions accept,
// and an emitter encodes them one by one.
//
// Addresses and loop counters live in scalar registers, at 64 bits. Everything else lives in vector registers, where
// a value that is the same in all lanes is simply repeated. An address that differs between lanes is a scalar and a
// vector of 32-bit offsets from it. A 64-bit value takes two registers, for the lower and the upper half of the lanes, or
// one if it is the same in both.
package machine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

// Target describes an instruction set.
type Target interface {
	// Registers is how many registers of the class may be handed out. They are numbered from 0.
	Registers(Class) int
	// Form says what the target's version of the instruction accepts. It is also asked before the sources are
	// chosen, so only Temp and the form of a move or a scalar op may depend on them.
	Form(*Inst) Form
	// Gathers reports whether one instruction can load each lane's element from an offset of its own, if those are in
	// this vector register. A target that has gathers at all can use register 0.
	Gathers(offsets int) bool
}

// Form is what an instruction accepts beyond sources in registers. Its sets hold indexes of sources.
// Every target takes an immediate as a shift count, and as the last source of a move, a branch or a scalar op.
type Form struct {
	Tied      []int  // the result overwrites one of these, best first
	Memory    []int  // one of these may be a whole register's worth of memory
	Broadcast bool   // or may be one element of memory, repeated
	Temp      bool   // it needs a vector register to work in
	Constant  int32  // if not 0, it needs these bits in every lane of one more source
	Table     string // if not empty, it needs these bytes in each 128 bits of a source after that
}

// Class is a kind of register.
type Class uint8

// The classes.
const (
	Scalar Class = iota + 1
	Vector
)

// Reg is a register: virtual until allocation, and then an index into the target's own list. The zero Reg is none.
type Reg struct {
	Class Class
	N     int
}

// Args holds the address of the kernel's [abi.Args] throughout. The target sets it aside.
var Args = Reg{Scalar, -1}

// Operand is a register, an immediate, or the memory at an offset from a register.
type Operand struct {
	Reg     Reg
	Imm     int64 // the value, or the offset
	Memory  bool
	Elem    ir.Elem // in memory; 0 is a whole register
	Uniform bool    // in memory: one element for all lanes, not one for each
}

// IsImm reports whether the operand is an immediate.
func (o Operand) IsImm() bool { return o.Reg.Class == 0 }

// Is reports whether the operand is a register of the class.
func (o Operand) Is(c Class) bool { return !o.Memory && o.Reg.Class == c }

// Kind is a kind of instruction.
type Kind uint8

// The kinds.
const (
	Compute Kind = iota // Dst = Op(Src...)
	Move                // Dst = Src[0]: a copy, constant, load, store, repetition of a scalar, or lane 0 as a scalar
	Label               // the top of loop number Imm, or the end of loop number -Imm
	Branch              // to that label if Src[0] < Src[1]
)

// Inst is one instruction, or a short fixed sequence of them. Its sources are its op's arguments, but for these:
//
//   - [ir.OpLookup] has its table as a second source, which an [ir.OpConst] fills from two 64-bit immediates, repeated in
//     each 128 bits.
//   - [ir.OpLoadIf] has memory and a mask, which is 0 or -1 in each lane. A gather also has the lanes' offsets, and zeros
//     that it overwrites.
//   - [ir.OpStoreIf] has a value and a mask, and memory for its result.
//   - A scalar [ir.OpIfLess] overwrites its last source, and the two before that may be immediates. It works on 32 bits,
//     and extends its result by the sign.
//   - [ir.OpConvert] to 64 bits makes half number Imm of the lanes. From 64 bits it takes both halves, and to an Int it
//     truncates.
//   - [ir.OpMul] of an Int64 multiplies only the low words, without a sign.
//   - [ir.OpShuffle] counts in lanes of 32 bits.
//   - An instruction whose Type is a fragment works on register Imm of the [Tiles]. A load or a store has its lines' pitch
//     for its last source. [ir.OpMMA] has its factors' registers as immediates, and starts from zeros.
type Inst struct {
	Kind Kind
	Op   ir.Op
	Type ir.Type // of the first source
	To   ir.Type // of a conversion's result
	Imm  int32
	Dst  Operand
	Src  []Operand
	Temp Reg
	Name string // of a label, or of a branch's
	Heat int    // of a loop's label and branch: the logarithm of a guess at its iterations
}

// Program is a kernel's instructions.
type Program struct {
	Name   string
	Lanes  int
	Insts  []*Inst
	Spills int // how many values live in memory

	housed  int  // bytes that they take there
	regs    int  // virtual registers are numbered below this
	staging int  // how many slots come before the spilled values
	staged  bool // whether any of those is used
}

// Compile selects instructions for a lane program that was lowered with pointers, and assigns their registers.
func Compile(k *ir.Kernel, t Target) (*Program, error) {
	if err := contract.Fits(k); err != nil {
		return nil, err
	}
	if !hasPointers(k) {
		return nil, fmt.Errorf("kernel %s was not lowered for a target with pointers", k.Name)
	}
	p, err := selectAll(k, t)
	if err == nil {
		err = p.allocate(t)
	}
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	p.forward()
	return p, nil
}

// hasPointers reports whether every address includes a buffer's base.
func hasPointers(k *ir.Kernel) bool {
	based := ir.Dependents(k.Body, func(n *ir.Node) bool { return n.Op == ir.OpBase })
	for n := range ir.Walk(k.Body) {
		if (n.Op.Loads() || n.Op.Stores()) && !based[n.Args[0]] {
			return false
		}
	}
	return true
}

func (p *Program) newReg(c Class) Operand {
	p.regs++
	return Operand{Reg: Reg{c, p.regs - 1}}
}

func move(dst, src Operand) *Inst { return &Inst{Kind: Move, Dst: dst, Src: []Operand{src}} }

// isCopy reports whether the instruction copies a register to another of its class.
func (in *Inst) isCopy() bool {
	return in.Kind == Move && !in.Dst.Memory && in.Src[0].Is(in.Dst.Reg.Class) && in.Src[0].Reg != Args
}

// registers calls visit with each register that the instruction names, the one that it writes first.
func (in *Inst) registers(visit func(r *Reg, written bool)) {
	each := func(r *Reg, written bool) {
		if r.Class != 0 && *r != Args {
			visit(r, written)
		}
	}
	each(&in.Dst.Reg, !in.Dst.Memory)
	each(&in.Temp, true)
	for i := range in.Src {
		each(&in.Src[i].Reg, false)
	}
}

// IsGather reports whether the instruction loads from a vector of offsets.
func (in *Inst) IsGather() bool { return in.Op == ir.OpLoadIf && len(in.Src) > 2 }

func (in *Inst) touchesMemory() bool {
	return in.Dst.Memory || slices.ContainsFunc(in.Src, func(o Operand) bool { return o.Memory })
}

func (o Operand) String() string {
	name := " rv"[o.Reg.Class:][:1] + strconv.Itoa(o.Reg.N)
	if o.Reg == Args {
		name = "args"
	}
	switch {
	case o.IsImm():
		return fmt.Sprintf("%#x", o.Imm)
	case !o.Memory:
		return name
	case o.Elem == 0:
		return fmt.Sprintf("[%s%+d]", name, o.Imm)
	case o.Uniform:
		return fmt.Sprintf("one %v[%s%+d]", o.Elem, name, o.Imm)
	}
	return fmt.Sprintf("%v[%s%+d]", o.Elem, name, o.Imm)
}

func (in *Inst) String() string {
	switch in.Kind {
	case Move:
		return in.Dst.String() + " = " + in.Src[0].String()
	case Label:
		return in.Name + ":"
	case Branch:
		return fmt.Sprintf("if %v < %v goto %s", in.Src[0], in.Src[1], in.Name)
	}
	text := in.Op.String()
	if in.Type.IsWide() || in.To != ir.Void {
		text += "." + in.Type.String()
	}
	if in.To != ir.Void {
		text += "." + in.To.String()
	}
	if in.Imm != 0 {
		text += fmt.Sprintf(".%d", in.Imm)
	}
	for _, o := range in.Src {
		text += " " + o.String()
	}
	if in.Dst.IsImm() {
		return text
	}
	return in.Dst.String() + " = " + text
}

// String lists the program, one instruction to a line.
func (p *Program) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "program %s lanes=%d spills=%d\n", p.Name, p.Lanes, p.Spills)
	for _, in := range p.Insts {
		if in.Kind != Label {
			s.WriteByte('\t')
		}
		s.WriteString(in.String() + "\n")
	}
	return s.String()
}
