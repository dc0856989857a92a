// Package avogen prints lane programs as Go assembly for amd64, through avo, and encodes the same instructions as
// machine code. It knows only the IR's small ops.
//
// A kernel is a frameless leaf with no data symbol. It builds its constants from immediates, and keeps what does not
// fit the registers in its argument block (see package abi), so its bytes run at any address.
package avogen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/gotypes"
	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// ISA is an amd64 instruction set.
type ISA struct {
	AVX512   bool // F, BW, DQ and VL, with 512-bit registers; otherwise AVX2 with FMA and F16C
	VNNI     bool // with VPDPBUSD
	PopCount bool // with AVX-512's VPOPCNTD and VPOPCNTQ
	AMX      bool // with the tiles of AMX-INT8, besides AVX512 and VNNI
}

// Target is what to lower a description for.
func (isa ISA) Target() codegen.Target {
	t := codegen.Target{Lanes: 8, Dot: codegen.DotPairs, Pointers: true, Masked: 4}
	if isa.AVX512 {
		t.Lanes, t.Masked = 16, 1
	}
	if isa.VNNI {
		t.Dot = codegen.DotQuads
	}
	if isa.AMX {
		t.Matrix, t.Tiles = amxLimit, true
	}
	return t
}

// Assemble returns the text of a Go assembly function that takes a pointer to an abi.Args, and the machine list
// that it was encoded from. The text needs textflag.h.
func (isa ISA) Assemble(name string, k *ir.Kernel) (text, list string, err error) {
	f, err := isa.Encode(name, k)
	if err != nil {
		return "", "", err
	}
	return f.Text, f.Program.String(), nil
}

// Encode is [ISA.Assemble] with the function's machine code, for which it needs no assembler.
func (isa ISA) Encode(name string, k *ir.Kernel) (*machine.Function, error) {
	if k.Lanes != isa.Target().Lanes {
		return nil, fmt.Errorf("kernel %s has %d lanes, and the instruction set %d", k.Name, k.Lanes, isa.Target().Lanes)
	}
	program, err := machine.Compile(k, forms(isa))
	if err != nil {
		return nil, err
	}
	e := &encoder{ISA: isa, function: avo.NewFunction(name)}
	e.add(x86.MOVQ(operand.NewParamAddr("args", 0), argsReg))
	tiled := isa.AMX && k.Matrix != ir.Shape{}
	if tiled {
		e.configureTiles(k.Matrix, program.Staging())
	}
	for _, in := range program.Insts {
		if e.encode(in); e.err != nil {
			return nil, fmt.Errorf("kernel %s: %v: %w", k.Name, in, e.err)
		}
	}
	if tiled {
		e.releaseTiles()
	}
	e.add(x86.VZEROUPPER())
	e.add(x86.RET())
	text, err := e.print()
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return &machine.Function{Program: program, Text: text, Bytes: e.layout.link()}, nil
}

func (e *encoder) print() (string, error) {
	signature, err := gotypes.ParseSignature("func(args *struct{})")
	if err != nil {
		return "", err
	}
	e.function.SetSignature(signature)
	e.function.Attributes = attr.NOSPLIT | attr.NOFRAME
	if err := pass.RequiredISAExtensions(e.function); err != nil {
		return "", err
	}
	if !e.AVX512 && slices.ContainsFunc(e.function.ISA, func(s string) bool { return strings.HasPrefix(s, "AVX512") }) {
		return "", fmt.Errorf("an AVX2 function requires %v", e.function.ISA)
	}
	file := avo.NewFile()
	file.AddSection(e.function)
	whole, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ := strings.Cut(string(whole), "\nTEXT ")
	return "TEXT " + text, err
}

// AX is the encoder's own, and BP is left alone for tracebacks. Go restores R14 and X15 after an assembly function.
var (
	scratchReg = reg.RAX
	argsReg    = reg.RDI
	scalarRegs = []reg.GPPhysical{reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15}
)

// forms is an instruction set as a [machine.Target].
type forms ISA

func (f forms) Registers(c machine.Class) int {
	switch {
	case c == machine.Scalar:
		return len(scalarRegs)
	case f.AVX512:
		return 32
	}
	return 16
}

// Gathers avoids two faults of emulators: QEMU 7.2 takes index register 4 for none, and Bochs 2.7 refuses those from 16 up.
func (forms) Gathers(offsets int) bool { return offsets != 4 && offsets < 16 }

func (f forms) Form(in *machine.Inst) machine.Form {
	switch {
	case in.Kind == machine.Move:
		narrows := in.Dst.Memory && !in.Dst.Uniform && in.Dst.Elem.Type() == ir.Int && in.Dst.Elem.Size() < 4
		return machine.Form{Temp: narrows && !f.AVX512}
	case in.Dst.Is(machine.Scalar):
		if in.Op == ir.OpAdd || in.Op == ir.OpMul && in.Src[1].IsImm() {
			return machine.Form{}
		}
		return machine.Form{Tied: []int{0}}
	case in.Op == ir.OpFMA:
		return machine.Form{Tied: []int{2, 0, 1}, Memory: []int{0, 1, 2}, Broadcast: f.AVX512}
	case in.Op == ir.OpDot4 && !f.AVX512:
		return machine.Form{Tied: []int{2}}
	case in.Op == ir.OpDot4:
		return machine.Form{Tied: []int{2}, Memory: []int{1}, Broadcast: true}
	case in.Op == ir.OpIfLess, in.IsGather():
		return machine.Form{Temp: !f.AVX512}
	case in.Op == ir.OpConvert:
		return machine.Form{Temp: in.Type.IsWide()}
	case in.Op == ir.OpPopCount && !f.PopCount:
		return machine.Form{Tied: []int{0}, Temp: true, Constant: 0x0f0f0f0f, Table: nibbleCounts}
	case in.Op == ir.OpLookup:
		return machine.Form{Memory: []int{0}}
	case in.Op == ir.OpWiden:
		return machine.Form{Memory: []int{1}, Constant: in.Imm<<16 | in.Imm&0xffff}
	}
	op, ok := simpleOps[opKey{in.Op, in.Type}]
	switch {
	case !ok:
		return machine.Form{}
	case op.commutes:
		return machine.Form{Memory: []int{0, 1}, Broadcast: f.AVX512 && op.broadcast != nil}
	}
	return machine.Form{Memory: []int{1}, Broadcast: f.AVX512 && op.broadcast != nil}
}
