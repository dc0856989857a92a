package arm64

import (
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

type opKey struct {
	op  ir.Op
	typ ir.Type
}

var (
	and = opcode{0x4e201c00, "and v%d.16b, v%d.16b, v%d.16b"}
	or  = opcode{0x4ea01c00, "orr v%d.16b, v%d.16b, v%d.16b"}
	xor = opcode{0x6e201c00, "eor v%d.16b, v%d.16b, v%d.16b"}
)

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
	{ir.OpAnd, ir.Int}:   and,
	{ir.OpOr, ir.Int}:    or,
	{ir.OpXor, ir.Int}:   xor,
	{ir.OpShl, ir.Int}:   {0x6ea04400, "ushl v%d.4s, v%d.4s, v%d.4s"},
	{ir.OpFloat, ir.Int}: {0x4e21d800, "scvtf v%d.4s, v%d.4s"},
	{ir.OpDot4, ir.Int}:  {0x4e809400, "sdot v%d.4s, v%d.16b, v%d.16b"},
	{ir.OpDot8, ir.Int}:  {0x4e80a400, "smmla v%d.4s, v%d.16b, v%d.16b"},
	{ir.OpAdd16, ir.Int}: {0x4e608400, "add v%d.8h, v%d.8h, v%d.8h"},
	{ir.OpWiden, ir.Int}: {0x4e602800, "saddlp v%d.4s, v%d.8h"},

	{ir.OpAdd, ir.Float64}:  {0x4e60d400, "fadd v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpSub, ir.Float64}:  {0x4ee0d400, "fsub v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpMul, ir.Float64}:  {0x6e60dc00, "fmul v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpDiv, ir.Float64}:  {0x6e60fc00, "fdiv v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpFMA, ir.Float64}:  {0x4e60cc00, "fmla v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpSqrt, ir.Float64}: {0x6ee1f800, "fsqrt v%d.2d, v%d.2d"},

	{ir.OpAdd, ir.Int64}: {0x4ee08400, "add v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpSub, ir.Int64}: {0x6ee08400, "sub v%d.2d, v%d.2d, v%d.2d"},
	{ir.OpAnd, ir.Int64}: and,
	{ir.OpOr, ir.Int64}:  or,
	{ir.OpXor, ir.Int64}: xor,
	{ir.OpShl, ir.Int64}: {0x6ee04400, "ushl v%d.2d, v%d.2d, v%d.2d"},
}

var zips = map[int32]opcode{
	0:                         {0x4e803800, "zip1 v%d.4s, v%d.4s, v%d.4s"},
	ir.ZipUpper:               {0x4e807800, "zip2 v%d.4s, v%d.4s, v%d.4s"},
	ir.ZipPairs:               {0x4ec03800, "zip1 v%d.2d, v%d.2d, v%d.2d"},
	ir.ZipPairs | ir.ZipUpper: {0x4ec07800, "zip2 v%d.2d, v%d.2d, v%d.2d"},
}

var setLowHalf = opcode{0x9e670000, "fmov d%d, x%d"}

var greater = map[ir.Type]opcode{
	ir.Float:   {0x6ea0e400, "fcmgt v%d.4s, v%d.4s, v%d.4s"},
	ir.Int:     {0x4ea03400, "cmgt v%d.4s, v%d.4s, v%d.4s"},
	ir.Float64: {0x6ee0e400, "fcmgt v%d.2d, v%d.2d, v%d.2d"},
	ir.Int64:   {0x4ee03400, "cmgt v%d.2d, v%d.2d, v%d.2d"},
}

var negate = map[ir.Type]opcode{
	ir.Int:   {0x6ea0b800, "neg v%d.4s, v%d.4s"},
	ir.Int64: {0x6ee0b800, "neg v%d.2d, v%d.2d"},
}

// constantShifts has the encodings for a count of 0. A count is added to those for the left, and taken from the others.
var constantShifts = map[opKey]opcode{
	{ir.OpShl, ir.Int}:   {0x4f205400, "shl v%d.4s, v%d.4s, #%d"},
	{ir.OpShr, ir.Int}:   {0x6f400400, "ushr v%d.4s, v%d.4s, #%d"},
	{ir.OpShl, ir.Int64}: {0x4f405400, "shl v%d.2d, v%d.2d, #%d"},
	{ir.OpShr, ir.Int64}: {0x6f800400, "ushr v%d.2d, v%d.2d, #%d"},
}

func (e *encoder) vector(in *machine.Inst) {
	dst, temp := number(in.Dst), in.Temp.N
	var src [4]int
	for i, o := range in.Src {
		src[i] = number(o)
	}
	switch op, simple := vectorOps[opKey{in.Op, in.Type}]; {
	case (in.Op == ir.OpPairs || in.Op == ir.OpDot4) && in.Imm != 1, in.Op == ir.OpDot4 && !e.SDOT, in.Op == ir.OpDot8 && !e.I8MM:
		e.err = errUnsupported
	case (in.Op == ir.OpShl || in.Op == ir.OpShr) && in.Src[1].IsImm():
		e.shift(opKey{in.Op, in.Type}, dst, src[0], in.Src[1].Imm)
	case in.Op == ir.OpShr: // a shift to the left by a negative count
		e.op(negate[in.Type], temp, src[1])
		e.op(vectorOps[opKey{ir.OpShl, in.Type}], dst, src[0], temp)
	case in.Op == ir.OpWiden && in.Imm != 1:
		e.op(op, temp, src[0])
		e.op(vectorOps[opKey{ir.OpMul, ir.Int}], dst, temp, src[1])
	case simple:
		e.op(op, append([]int{dst}, src[:min(len(in.Src), 2)]...)...)
	case in.Op == ir.OpPairs:
		e.op(opcode{0x0e20c000, "smull v%d.8h, v%d.8b, v%d.8b"}, temp, src[0], src[1])
		e.op(opcode{0x4e20c000, "smull2 v%d.8h, v%d.16b, v%d.16b"}, dst, src[0], src[1])
		e.op(opcode{0x4e60bc00, "addp v%d.8h, v%d.8h, v%d.8h"}, dst, temp, dst)
	case in.Op == ir.OpMul:
		e.op(narrowQuads, temp, src[0])
		e.op(narrowQuads, dst, src[1])
		e.op(opcode{0x2ea0c000, "umull v%d.2d, v%d.2s, v%d.2s"}, dst, temp, dst)
	case in.Op == ir.OpPopCount:
		e.popCount(in.Type, dst, src[0])
	case in.Op == ir.OpConvert && in.To.IsWide():
		e.widen(in, dst, src[0])
	case in.Op == ir.OpConvert:
		e.narrow(in, dst, src[0], src[1])
	case in.Op == ir.OpIfLess:
		e.ifLess(in, src[0], src[1], src[2], src[3])
	case in.Op == ir.OpMin: // NEON's own have other rules for zeros and NaNs
		e.ifLess(in, src[0], src[1], src[0], src[1])
	case in.Op == ir.OpMax:
		e.ifLess(in, src[1], src[0], src[0], src[1])
	case in.Op == ir.OpShuffle:
		e.shuffle(dst, src[0], in.Imm)
	case in.Op == ir.OpZip:
		e.op(zips[in.Imm], dst, src[0], src[1])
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

func (e *encoder) shift(key opKey, dst, src int, count int64) {
	op, field := constantShifts[key], uint32(count)<<16
	if key.op == ir.OpShr {
		field = -field
	}
	e.word((op.bits+field)|uint32(src<<5|dst), op.text, dst, src, count)
}

func (e *encoder) popCount(t ir.Type, dst, src int) {
	e.op(opcode{0x4e205800, "cnt v%d.16b, v%d.16b"}, dst, src)
	e.op(opcode{0x6e202800, "uaddlp v%d.8h, v%d.16b"}, dst, dst)
	e.op(opcode{0x6e602800, "uaddlp v%d.4s, v%d.8h"}, dst, dst)
	if t.IsWide() {
		e.op(opcode{0x6ea02800, "uaddlp v%d.2d, v%d.4s"}, dst, dst)
	}
}

func (e *encoder) ifLess(in *machine.Inst, a, b, yes, no int) {
	temp := in.Temp.N
	e.op(greater[in.Type], temp, b, a)
	e.op(opcode{0x6e601c00, "bsl v%d.16b, v%d.16b, v%d.16b"}, temp, yes, no)
	e.op(or, number(in.Dst), temp, temp)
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
