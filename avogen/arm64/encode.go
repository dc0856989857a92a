package arm64

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// encoder writes instructions. Their encodings are from the Arm Architecture Reference Manual, part C.
type encoder struct {
	strings.Builder
	ISA
	err error

	code     []byte
	labels   map[string]int // their offsets in the code
	branches []branch
}

type branch struct {
	offset int
	label  string
}

// The instructions that the text leaves to Go's assembler.
const (
	loadArgs     = 0xf94007e0 | argsReg // from 8 bytes above the stack pointer
	branchIfLess = 0x5400000b
	ret          = 0xd65f03c0
)

func (e *encoder) put(bits uint32) { e.code = binary.LittleEndian.AppendUint32(e.code, bits) }

// link gives each branch its distance, which has 19 bits and counts instructions.
func (e *encoder) link() error {
	for _, b := range e.branches {
		distance := (e.labels[b.label] - b.offset) / 4
		if distance < -1<<18 || distance >= 1<<18 {
			return fmt.Errorf("loop %s is too long for a branch: use a smaller tile", b.label)
		}
		binary.LittleEndian.PutUint32(e.code[b.offset:], branchIfLess|uint32(distance)&(1<<19-1)<<5)
	}
	return nil
}

var errUnsupported = errors.New("arm64 has no such instruction")

// An opcode is an instruction's fixed bits, and its text with verbs for the fields Rd, Rn and Rm.
type opcode struct {
	bits uint32
	text string
}

func (e *encoder) word(bits uint32, format string, args ...any) {
	fmt.Fprintf(e, "\tWORD $0x%08x // %s\n", bits, fmt.Sprintf(format, args...))
	e.put(bits)
}

// op writes an instruction with up to three registers, the result first.
func (e *encoder) op(o opcode, regs ...int) {
	args := make([]any, len(regs))
	for i, r := range regs {
		o.bits |= uint32(r) << [...]int{0, 5, 16}[i]
		args[i] = r
	}
	e.word(o.bits, o.text, args...)
}

// number is a register's number in the instruction set.
func number(o machine.Operand) int {
	switch {
	case o.Reg == machine.Args:
		return argsReg
	case o.Reg.Class == machine.Scalar:
		return firstScalar + o.Reg.N
	}
	return o.Reg.N
}

func (e *encoder) encode(in *machine.Inst) {
	switch {
	case in.Kind == machine.Label:
		fmt.Fprintf(e, "\n%s:\n", in.Name)
		e.labels[in.Name] = len(e.code)
	case in.Kind == machine.Branch:
		e.op(opcode{0xeb000000, "cmp x%[2]d, x%[3]d"}, 31, number(in.Src[0]), e.inRegister(in.Src[1]))
		fmt.Fprintf(e, "\tBLT %s\n", in.Name)
		e.branches = append(e.branches, branch{len(e.code), in.Name})
		e.put(branchIfLess)
	case in.Kind == machine.Move:
		e.move(in.Dst, in.Src[0], in.Temp.N)
	case in.Op == ir.OpPrefetch:
		e.access(transfer{0xf9800000, 8, "prfm pldl1keep"}, noRegister, in.Src[0])
	case in.Dst.Is(machine.Scalar):
		e.scalar(in)
	default:
		e.vector(in)
	}
}

// immediate puts a number in a scalar register, sixteen bits at a time.
func (e *encoder) immediate(dst int, value int64) {
	var background uint32
	if value < 0 {
		background = 0xffff
		e.word(0x92800000|uint32(^value&0xffff)<<5|uint32(dst), "movn x%d, #%d", dst, ^value&0xffff)
	} else {
		e.word(0xd2800000|uint32(value&0xffff)<<5|uint32(dst), "movz x%d, #%d", dst, value&0xffff)
	}
	for shift := uint32(16); shift < 64; shift += 16 {
		if part := uint32(value>>shift) & 0xffff; part != background {
			e.word(0xf2800000|shift/16<<21|part<<5|uint32(dst), "movk x%d, #%d, lsl #%d", dst, part, shift)
		}
	}
}

// inRegister returns the scalar register that holds o: the scratch register, if o is an immediate.
func (e *encoder) inRegister(o machine.Operand) int {
	if !o.IsImm() {
		return number(o)
	}
	e.immediate(scratchReg, o.Imm)
	return scratchReg
}

var scalarOps = map[ir.Op]opcode{
	ir.OpAdd: {0x8b000000, "add x%d, x%d, x%d"},
	ir.OpMul: {0x9b007c00, "mul x%d, x%d, x%d"},
	ir.OpAnd: {0x8a000000, "and x%d, x%d, x%d"},
	ir.OpOr:  {0xaa000000, "orr x%d, x%d, x%d"},
	ir.OpXor: {0xca000000, "eor x%d, x%d, x%d"},
	ir.OpShl: {0x9ac02000, "lsl x%d, x%d, x%d"},
	ir.OpShr: {0x9ac02400, "lsr x%d, x%d, x%d"},
}

func (e *encoder) scalar(in *machine.Inst) {
	dst, a := number(in.Dst), number(in.Src[0])
	switch op, ok := scalarOps[in.Op]; {
	case in.Op == ir.OpIfLess:
		e.op(opcode{0x6b000000, "cmp w%[2]d, w%[3]d"}, 31, a, e.inRegister(in.Src[1]))
		e.op(opcode{0x1a80b000, "csel w%d, w%d, w%d, lt"}, dst, e.inRegister(in.Src[2]), dst)
		e.op(opcode{0x93407c00, "sxtw x%d, w%d"}, dst, dst)
	case !ok:
		e.err = errUnsupported
	case in.Op == ir.OpAdd && in.Src[1].IsImm():
		e.addImmediate(dst, a, in.Src[1].Imm)
	default:
		e.op(op, dst, a, e.inRegister(in.Src[1]))
	}
}

func (e *encoder) addImmediate(dst, src int, value int64) {
	if value >= 0 && value < 1<<12 {
		e.word(0x91000000|uint32(value)<<10|uint32(src<<5|dst), "add x%d, x%d, #%d", dst, src, value)
		return
	}
	e.immediate(scratchReg, value)
	e.op(scalarOps[ir.OpAdd], dst, src, scratchReg)
}
