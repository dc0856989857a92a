package avogen

import (
	"errors"
	"math"

	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// encoder adds instructions to a function, and their bytes to a layout. As in Go's assembler, operands are in reverse:
// the result comes last.
type encoder struct {
	ISA
	function *avo.Function
	layout   layout
	err      error
}

var errUnsupported = errors.New("amd64 has no such instruction")

func (e *encoder) add(in *avo.Instruction, err error) {
	if err == nil {
		e.layout.code, err = appendInstruction(e.layout.code, in)
	}
	if err != nil {
		e.err = err
		return
	}
	e.function.AddInstruction(in)
}

func (e *encoder) encode(in *machine.Inst) {
	switch {
	case in.Kind == machine.Label:
		e.function.AddLabel(avo.Label(in.Name))
		e.layout.addLabel(in.Name)
	case in.Kind == machine.Branch:
		e.add(x86.CMPQ(e.operand(in.Src[0]), e.operand(in.Src[1])))
		e.function.AddInstruction(&avo.Instruction{Opcode: "JLT", Operands: []operand.Op{operand.LabelRef(in.Name)}})
		e.layout.addBranch(in.Name)
	case in.Kind == machine.Move:
		e.move(in.Dst, in.Src[0], machine.Operand{Reg: in.Temp})
	case in.Type.IsFragment():
		e.tile(in)
	case in.Op == ir.OpPrefetch:
		e.add(x86.PREFETCHT0(e.operand(in.Src[0])))
	case in.IsGather():
		e.gather(in)
	case in.Op == ir.OpLoadIf:
		e.loadIf(in.Dst, in.Src[0], in.Src[1])
	case in.Op == ir.OpStoreIf:
		e.storeIf(in.Dst, in.Src[0], in.Src[1])
	case in.Dst.Is(machine.Scalar) && in.Op == ir.OpIfLess:
		e.scalarIfLess(gp(in.Dst.Reg), in.Src[0], in.Src[1], in.Src[2])
	case in.Dst.Is(machine.Scalar):
		e.scalar(in)
	default:
		e.vector(in)
	}
}

func gp(r machine.Reg) reg.GPPhysical {
	if r == machine.Args {
		return argsReg
	}
	return scalarRegs[r.N]
}

// xmm is the low 128 bits of a vector register.
func xmm(o machine.Operand) operand.Op { return reg.Vector.Lookup(reg.Index(o.Reg.N), reg.S128) }

// holding is the least part of a vector register that holds so many bytes.
func holding(o machine.Operand, bytes int) operand.Op {
	if bytes > 16 {
		return reg.Vector.Lookup(reg.Index(o.Reg.N), reg.S256)
	}
	return xmm(o)
}

func (e *encoder) operand(o machine.Operand) operand.Op {
	switch {
	case o.IsImm() && (o.Imm < math.MinInt32 || o.Imm > math.MaxInt32):
		return operand.I64(o.Imm)
	case o.IsImm():
		return operand.I32(o.Imm)
	case o.Memory:
		return operand.Mem{Base: gp(o.Reg), Disp: int(o.Imm)}
	case o.Is(machine.Scalar):
		return gp(o.Reg)
	case e.AVX512:
		return reg.Vector.Lookup(reg.Index(o.Reg.N), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(o.Reg.N), reg.S256)
}

func (e *encoder) scalar(in *machine.Inst) {
	a, b, dst := in.Src[0], e.operand(in.Src[1]), e.operand(in.Dst)
	switch imm := in.Src[1].IsImm(); {
	case in.Op == ir.OpAdd && a == in.Dst:
		e.add(x86.ADDQ(b, dst))
	case in.Op == ir.OpAdd && imm:
		e.add(x86.LEAQ(operand.Mem{Base: gp(a.Reg), Disp: int(in.Src[1].Imm)}, dst))
	case in.Op == ir.OpAdd:
		e.add(x86.LEAQ(operand.Mem{Base: gp(a.Reg), Index: gp(in.Src[1].Reg), Scale: 1}, dst))
	case in.Op == ir.OpMul && imm:
		e.add(x86.IMUL3Q(b, gp(a.Reg), dst))
	case in.Op == ir.OpMul:
		e.add(x86.IMULQ(b, dst))
	case in.Op == ir.OpShl:
		e.add(x86.SHLQ(operand.U8(in.Src[1].Imm), dst))
	case in.Op == ir.OpShr:
		e.add(x86.SHRQ(operand.U8(in.Src[1].Imm), dst))
	case in.Op == ir.OpAnd:
		e.add(x86.ANDQ(b, dst))
	case in.Op == ir.OpOr:
		e.add(x86.ORQ(b, dst))
	case in.Op == ir.OpXor:
		e.add(x86.XORQ(b, dst))
	default:
		e.err = errUnsupported
	}
}

func (e *encoder) scalarIfLess(dst reg.GPPhysical, a, b, yes machine.Operand) {
	e.add(x86.CMPL(gp(a.Reg).As32(), e.low32(b)))
	e.add(x86.CMOVLLT(e.low32(yes), dst.As32()))
	e.add(x86.MOVLQSX(dst.As32(), dst))
}

// low32 returns the 32-bit register that holds o: the scratch register, if o is an immediate. It leaves the flags alone.
func (e *encoder) low32(o machine.Operand) operand.Op {
	if !o.IsImm() {
		return gp(o.Reg).As32()
	}
	e.add(x86.MOVL(operand.U32(o.Imm), scratchReg.As32()))
	return scratchReg.As32()
}
