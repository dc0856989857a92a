package arm64

import (
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

type opKey struct {
	op  ir.Op
	typ ir.Type
}

// vectorOps has the ops that are one instruction. A third source is the result's register.
var vectorOps = map[opKey]opcode{
	{ir.OpAdd, ir.Float}:   {0x4e20d400, "fadd v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpSub, ir.Float}:   {0x4ea0d400, "fsub v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpMul, ir.Float}:   {0x6e20dc00, "fmul v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpDiv, ir.Float}:   {0x6e20fc00, "fdiv v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpFMA, ir.Float}:   {0x4e20cc00, "fmla v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpSqrt, ir.Float}:  {0x6ea1f800, "fsqrt v%d.4s, v%d.4s"},
	{ir.OpRound, ir.Float}: {0x4e21a800, "fcvtns v%d.4s, v%d.4s"},

	{ir.OpAdd, ir.Int}:   {0x4ea08400, "add v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpMul, ir.Int}:   {0x4ea09c00, "mul v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpMin, ir.Int}:   {0x4ea06c00, "smin v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpMax, ir.Int}:   {0x4ea06400, "smax v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpAnd, ir.Int}:   {0x4e201c00, "and v%d.16b, v%d.16b, v%d.16b"},
	{ir.OpOr, ir.Int}:    {0x4ea01c00, "orr v%d.16b, v%d.16b, v%d.16b"},
	{ir.OpXor, ir.Int}:   {0x6e201c00, "eor v%d.16b, v%d.16b, v%d.16b"},
	{ir.OpShl, ir.Int}:   {0x6ea04400, "ushl v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpFloat, ir.Int}: {0x4e21d800, "scvtf v%d.4s, v%d.4s"},
	{ir.OpDot4, ir.Int}:  {0x4e809400, "sdot v%d.4s, v%d.16b, v%d.16b"},
	{ir.OpAdd16, ir.Int}: {0x4e608400, "add v%d.8h, v%d.8h, v%d.8h"},
	{ir.OpWiden, ir.Int}: {0x4e602800, "saddlp v%d.4s, v%d.8h"},
}

var setLowHalf = opcode{0x9e670000, "fmov d%d, x%d"}

var greater = map[ir.Type]opcode{
	ir.Float: {0x6ea0e400, "fcmgt v%d.4s, v%d.4s, v%d.4s"},
	ir.Int:   {0x4ea03400, "cmgt v%d.4s, v%d.4s, v%d.4s"},
}

func (e *encoder) vector(in *machine.Inst) {
	dst, temp := number(in.Dst), in.Temp.N
	var src [4]int
	for i, o := range in.Src {
		src[i] = number(o)
	}
	switch op, simple := vectorOps[opKey{in.Op, in.Type}]; {
	case (in.Op == ir.OpPairs || in.Op == ir.OpDot4) && in.Imm != 1, in.Op == ir.OpDot4 && !e.SDOT:
		e.err = errUnsupported
	case in.Op == ir.OpShl && in.Src[1].IsImm():
		e.word(0x4f005400|uint32(32+in.Src[1].Imm)<<16|uint32(src[0]<<5|dst), "shl v%d.4s, v%d.4s, #%d", dst, src[0], in.Src[1].Imm)
	case in.Op == ir.OpShr && in.Src[1].IsImm():
		e.word(0x6f000400|uint32(64-in.Src[1].Imm)<<16|uint32(src[0]<<5|dst), "ushr v%d.4s, v%d.4s, #%d", dst, src[0], in.Src[1].Imm)
	case in.Op == ir.OpShr: // a shift to the left by a negative count
		e.op(opcode{0x6ea0b800, "neg v%d.4s, v%d.4s"}, temp, src[1])
		e.op(vectorOps[opKey{ir.OpShl, ir.Int}], dst, src[0], temp)
	case in.Op == ir.OpWiden && in.Imm != 1:
		e.op(op, temp, src[0])
		e.op(vectorOps[opKey{ir.OpMul, ir.Int}], dst, temp, src[1])
	case simple:
		e.op(op, append([]int{dst}, src[:min(len(in.Src), 2)]...)...)
	case in.Op == ir.OpPairs:
		e.op(opcode{0x0e20c000, "smull v%d.8h, v%d.8b, v%d.8b"}, temp, src[0], src[1])
		e.op(opcode{0x4e20c000, "smull2 v%d.8h, v%d.16b, v%d.16b"}, dst, src[0], src[1])
		e.op(opcode{0x4e60bc00, "addp v%d.8h, v%d.8h, v%d.8h"}, dst, temp, dst)
	case in.Op == ir.OpIfLess:
		e.ifLess(in, src[0], src[1], src[2], src[3])
	case in.Op == ir.OpMin: // NEON's own have other rules for zeros and NaNs
		e.ifLess(in, src[0], src[1], src[0], src[1])
	case in.Op == ir.OpMax:
		e.ifLess(in, src[1], src[0], src[0], src[1])
	case in.Op == ir.OpShuffle:
		e.shuffle(dst, src[0], in.Imm)
	case in.Op == ir.OpLookup:
		e.op(opcode{0x4e000000, "tbl v%d.16b, {v%d.16b}, v%d.16b"}, dst, src[1], src[0])
	case in.Op == ir.OpConst:
		e.op(setLowHalf, dst, e.inRegister(in.Src[0]))
		e.op(opcode{0x4e181c00, "mov v%d.d[1], x%d"}, dst, e.inRegister(in.Src[1]))
	case in.Op == ir.OpLane:
		e.immediate(scratchReg, 0x0003_0002_0001_0000)
		e.op(setLowHalf, dst, scratchReg)
		e.op(widenHalves, dst, dst)
	default:
		e.err = errUnsupported
	}
}

func (e *encoder) ifLess(in *machine.Inst, a, b, yes, no int) {
	temp := in.Temp.N
	e.op(greater[in.Type], temp, b, a)
	e.op(opcode{0x6e601c00, "bsl v%d.16b, v%d.16b, v%d.16b"}, temp, yes, no)
	e.op(vectorOps[opKey{ir.OpOr, ir.Int}], number(in.Dst), temp, temp)
}

func (e *encoder) shuffle(dst, src int, mask int32) {
	if mask&1 != 0 {
		e.op(opcode{0x4ea00800, "rev64 v%d.4s, v%d.4s"}, dst, src)
		src = dst
	}
	if mask&2 != 0 {
		e.op(opcode{0x6e004000, "ext v%d.16b, v%d.16b, v%d.16b, #8"}, dst, src, src)
	}
}
