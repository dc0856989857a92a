// Package arm64 prints lane programs as Go assembly and machine code for NEON. It knows only the IR's small ops.
//
// Neither avo nor Go's assembler has the vector instructions that it needs, so it encodes each one itself, as a WORD
// with the instruction in Arm's syntax as a comment. Kernels are frameless leaves with no data symbol, as on amd64.
package arm64

import (
	"fmt"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// ISA is an arm64 instruction set.
type ISA struct {
	SDOT bool // with the dot-product extension
	I8MM bool // with SMMLA as well
}

const lanes = 4

// Target is what to lower a description for.
func (isa ISA) Target() codegen.Target {
	t := codegen.Target{Lanes: lanes, Dot: codegen.DotPairs, Signed: true, Pointers: true}
	if isa.SDOT {
		t.Dot = codegen.DotQuads
	}
	if isa.I8MM {
		t.Matrix = ir.Shape{M: 2, N: 2, K: 8}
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
	if k.Lanes != lanes {
		return nil, fmt.Errorf("kernel %s has %d lanes, and NEON has %d", k.Name, k.Lanes, lanes)
	}
	program, err := machine.Compile(k, forms{})
	if err != nil {
		return nil, err
	}
	e := &encoder{ISA: isa, labels: map[string]int{}}
	fmt.Fprintf(e, "TEXT ·%s(SB), NOSPLIT|NOFRAME, $0-8\n\tMOVD args+0(FP), R%d\n", name, argsReg)
	e.put(loadArgs)
	for _, in := range program.Insts {
		if e.encode(in); e.err != nil {
			return nil, fmt.Errorf("kernel %s: %v: %w", k.Name, in, e.err)
		}
	}
	e.WriteString("\tRET\n")
	e.put(ret)
	if err := e.link(); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return &machine.Function{Program: program, Text: e.String(), Bytes: e.code}, nil
}

// Registers below firstScalar are the encoder's. Those from 16 up belong to the linker, the platform or Go.
const (
	argsReg     = 0
	scratchReg  = 1
	firstScalar = 2
)

// forms is NEON as a [machine.Target]. No instruction computes on memory.
type forms struct{}

func (forms) Registers(c machine.Class) int {
	if c == machine.Scalar {
		return 16 - firstScalar
	}
	return 32
}

func (forms) Gathers(int) bool { return false }

func (forms) Form(in *machine.Inst) machine.Form {
	switch {
	case in.Kind == machine.Move:
		return machine.Form{Temp: in.Dst.Memory && !in.Dst.Uniform && in.Dst.Elem != 0 && in.Dst.Elem.Size() < 4}
	case in.Dst.Is(machine.Scalar):
		return machine.Form{}
	case in.Op == ir.OpFMA, in.Op == ir.OpDot4, in.Op == ir.OpDot8:
		return machine.Form{Tied: []int{2}}
	case in.Op == ir.OpIfLess, in.Type.IsFloat() && (in.Op == ir.OpMin || in.Op == ir.OpMax),
		in.Op == ir.OpConvert && in.Type.IsWide(), in.Op == ir.OpMul && in.Type == ir.Int64,
		in.Op == ir.OpPairs, in.Op == ir.OpShr && len(in.Src) == 2 && in.Src[1].Is(machine.Vector):
		return machine.Form{Temp: true}
	case in.Op == ir.OpWiden && in.Imm != 1:
		return machine.Form{Temp: true, Constant: in.Imm}
	}
	return machine.Form{}
}
