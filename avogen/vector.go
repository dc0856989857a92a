package avogen

import (
	"encoding/binary"
	"fmt"
	"slices"

	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

type constructor = func(...operand.Op) (*avo.Instruction, error)

func two(f func(a, b operand.Op) (*avo.Instruction, error)) constructor {
	return func(ops ...operand.Op) (*avo.Instruction, error) { return f(ops[0], ops[1]) }
}

func three(f func(a, b, c operand.Op) (*avo.Instruction, error)) constructor {
	return func(ops ...operand.Op) (*avo.Instruction, error) { return f(ops[0], ops[1], ops[2]) }
}

func four(f func(a, b, c, d operand.Op) (*avo.Instruction, error)) constructor {
	return func(ops ...operand.Op) (*avo.Instruction, error) { return f(ops[0], ops[1], ops[2], ops[3]) }
}

type opKey struct {
	op  ir.Op
	typ ir.Type
}

// A simpleOp is one instruction, whose last source may be memory.
type simpleOp struct {
	plain     constructor
	broadcast constructor // AVX-512's form that repeats one element of memory, if there is one
	avx2      constructor // if its name differs
	commutes  bool
}

var simpleOps = map[opKey]simpleOp{
	{ir.OpAdd, ir.Float}:   {plain: x86.VADDPS, broadcast: x86.VADDPS_BCST, commutes: true},
	{ir.OpMul, ir.Float}:   {plain: x86.VMULPS, broadcast: x86.VMULPS_BCST, commutes: true},
	{ir.OpSub, ir.Float}:   {plain: x86.VSUBPS, broadcast: x86.VSUBPS_BCST},
	{ir.OpDiv, ir.Float}:   {plain: x86.VDIVPS, broadcast: x86.VDIVPS_BCST},
	{ir.OpMin, ir.Float}:   {plain: x86.VMINPS, broadcast: x86.VMINPS_BCST},
	{ir.OpMax, ir.Float}:   {plain: x86.VMAXPS, broadcast: x86.VMAXPS_BCST},
	{ir.OpSqrt, ir.Float}:  {plain: x86.VSQRTPS},
	{ir.OpRound, ir.Float}: {plain: x86.VCVTPS2DQ},

	{ir.OpAdd, ir.Int}:      {plain: x86.VPADDD, broadcast: x86.VPADDD_BCST, commutes: true},
	{ir.OpMul, ir.Int}:      {plain: x86.VPMULLD, broadcast: x86.VPMULLD_BCST, commutes: true},
	{ir.OpMin, ir.Int}:      {plain: x86.VPMINSD, broadcast: x86.VPMINSD_BCST, commutes: true},
	{ir.OpMax, ir.Int}:      {plain: x86.VPMAXSD, broadcast: x86.VPMAXSD_BCST, commutes: true},
	{ir.OpAnd, ir.Int}:      {x86.VPANDD, x86.VPANDD_BCST, three(x86.VPAND), true},
	{ir.OpOr, ir.Int}:       {x86.VPORD, x86.VPORD_BCST, three(x86.VPOR), true},
	{ir.OpXor, ir.Int}:      {x86.VPXORD, x86.VPXORD_BCST, three(x86.VPXOR), true},
	{ir.OpShl, ir.Int}:      {plain: x86.VPSLLVD},
	{ir.OpShr, ir.Int}:      {plain: x86.VPSRLVD},
	{ir.OpFloat, ir.Int}:    {plain: x86.VCVTDQ2PS},
	{ir.OpPairs, ir.Int}:    {plain: x86.VPMADDUBSW},
	{ir.OpAdd16, ir.Int}:    {plain: x86.VPADDW, commutes: true},
	{ir.OpWiden, ir.Int}:    {plain: x86.VPMADDWD},
	{ir.OpPopCount, ir.Int}: {plain: x86.VPOPCNTD},

	{ir.OpAdd, ir.Float64}:  {plain: x86.VADDPD, broadcast: x86.VADDPD_BCST, commutes: true},
	{ir.OpMul, ir.Float64}:  {plain: x86.VMULPD, broadcast: x86.VMULPD_BCST, commutes: true},
	{ir.OpSub, ir.Float64}:  {plain: x86.VSUBPD},
	{ir.OpDiv, ir.Float64}:  {plain: x86.VDIVPD},
	{ir.OpMin, ir.Float64}:  {plain: x86.VMINPD},
	{ir.OpMax, ir.Float64}:  {plain: x86.VMAXPD},
	{ir.OpSqrt, ir.Float64}: {plain: x86.VSQRTPD},

	{ir.OpAdd, ir.Int64}:      {plain: x86.VPADDQ, commutes: true},
	{ir.OpSub, ir.Int64}:      {plain: x86.VPSUBQ},
	{ir.OpMul, ir.Int64}:      {plain: x86.VPMULUDQ, commutes: true},
	{ir.OpAnd, ir.Int64}:      {plain: x86.VPANDD, avx2: three(x86.VPAND), commutes: true},
	{ir.OpOr, ir.Int64}:       {plain: x86.VPORD, avx2: three(x86.VPOR), commutes: true},
	{ir.OpXor, ir.Int64}:      {plain: x86.VPXORD, avx2: three(x86.VPXOR), commutes: true},
	{ir.OpShl, ir.Int64}:      {plain: x86.VPSLLVQ},
	{ir.OpShr, ir.Int64}:      {plain: x86.VPSRLVQ},
	{ir.OpPopCount, ir.Int64}: {plain: x86.VPOPCNTQ},
}

// The three fused multiply-adds are named for which operands they multiply and which they add.
var fusedOps = map[ir.Type]struct{ fma132, fma213, fma231 simpleOp }{
	ir.Float: {
		fma132: simpleOp{plain: x86.VFMADD132PS, broadcast: x86.VFMADD132PS_BCST},
		fma213: simpleOp{plain: x86.VFMADD213PS, broadcast: x86.VFMADD213PS_BCST},
		fma231: simpleOp{plain: x86.VFMADD231PS, broadcast: x86.VFMADD231PS_BCST, commutes: true},
	},
	ir.Float64: {
		fma132: simpleOp{plain: x86.VFMADD132PD, broadcast: x86.VFMADD132PD_BCST},
		fma213: simpleOp{plain: x86.VFMADD213PD, broadcast: x86.VFMADD213PD_BCST},
		fma231: simpleOp{plain: x86.VFMADD231PD, broadcast: x86.VFMADD231PD_BCST, commutes: true},
	},
}

var dot4 = simpleOp{plain: x86.VPDPBUSD, broadcast: x86.VPDPBUSD_BCST}

var constantShifts = map[opKey]constructor{
	{ir.OpShl, ir.Int}: x86.VPSLLD, {ir.OpShr, ir.Int}: x86.VPSRLD,
	{ir.OpShl, ir.Int64}: x86.VPSLLQ, {ir.OpShr, ir.Int64}: x86.VPSRLQ,
}

func (e *encoder) pick(op simpleOp) constructor {
	if !e.AVX512 && op.avx2 != nil {
		return op.avx2
	}
	return op.plain
}

// simple adds dst = op(src...).
func (e *encoder) simple(op simpleOp, dst machine.Operand, src ...machine.Operand) {
	if op.commutes && src[0].Memory {
		src = []machine.Operand{src[1], src[0]}
	}
	build := e.pick(op)
	if src[len(src)-1].Uniform {
		build = op.broadcast
	}
	var operands []operand.Op
	for _, o := range slices.Backward(src) {
		operands = append(operands, e.operand(o))
	}
	e.add(build(append(operands, e.operand(dst))...))
}

func (e *encoder) vector(in *machine.Inst) {
	op, isSimple := simpleOps[opKey{in.Op, in.Type}]
	switch {
	case (in.Op == ir.OpShl || in.Op == ir.OpShr) && in.Src[1].IsImm():
		e.add(constantShifts[opKey{in.Op, in.Type}](operand.U8(in.Src[1].Imm), e.operand(in.Src[0]), e.operand(in.Dst)))
	case in.Op == ir.OpPopCount && !e.PopCount:
		e.countNibbles(in)
	case (in.Op == ir.OpPairs || in.Op == ir.OpDot4) && in.Imm != 0, in.Op == ir.OpDot4 && !e.VNNI:
		e.err = errUnsupported
	case isSimple:
		e.simple(op, in.Dst, in.Src...)
	case in.Op == ir.OpFMA:
		e.fma(in.Type, in.Dst, in.Src[0], in.Src[1], in.Src[2])
	case in.Op == ir.OpDot4 && e.AVX512:
		e.simple(dot4, in.Dst, in.Src[0], in.Src[1])
	case in.Op == ir.OpDot4:
		e.vexDot4(in.Dst.Reg.N, in.Src[0].Reg.N, in.Src[1].Reg.N)
	case in.Op == ir.OpIfLess:
		e.ifLess(in)
	case in.Op == ir.OpConvert && in.To.IsWide():
		e.widen(in)
	case in.Op == ir.OpConvert:
		e.narrow(in)
	case in.Op == ir.OpShuffle:
		e.shuffle(e.operand(in.Dst), e.operand(in.Src[0]), in.Imm)
	case in.Op == ir.OpLookup:
		e.simple(simpleOp{plain: x86.VPSHUFB}, in.Dst, in.Src[1], in.Src[0])
	case in.Op == ir.OpConst:
		e.table(in.Dst, uint64(in.Src[0].Imm), uint64(in.Src[1].Imm))
	case in.Op == ir.OpLane:
		e.lane(in.Dst)
	default:
		e.err = errUnsupported
	}
}

// fma is dst = a*b + c, where dst is one of the three.
func (e *encoder) fma(t ir.Type, dst, a, b, c machine.Operand) {
	if b == dst {
		a, b = b, a
	}
	switch {
	case c == dst:
		e.simple(fusedOps[t].fma231, dst, a, b)
	case b.Memory:
		e.simple(fusedOps[t].fma132, dst, c, b)
	default:
		e.simple(fusedOps[t].fma213, dst, b, c)
	}
}

// vexDot4 is AVX-VNNI's VPDPBUSD, VEX.256.66.0F38.W0 50 /r, which neither avo nor Go's assembler knows.
func (e *encoder) vexDot4(dst, a, b int) {
	f := fields{encoding: vectorForm("mvr", vex, 0x66, map0F38, 0x50), reg: dst, vvvv: a, rm: b, hasRM: true, vectorBytes: 32}
	code := f.appendTo(nil)
	text := fmt.Sprintf("LONG $%#08x; BYTE $%#02x // {vex} VPDPBUSD Y%d, Y%d, Y%d", binary.LittleEndian.Uint32(code), code[4], b, a, dst)
	e.function.AddInstruction(&avo.Instruction{Opcode: text})
	e.layout.code = append(e.layout.code, code...)
}

func (e *encoder) ifLess(in *machine.Inst) {
	const lessQuiet = operand.U8(0x11)
	a, b, yes, no := e.operand(in.Src[0]), e.operand(in.Src[1]), e.operand(in.Src[2]), e.operand(in.Src[3])
	var mask operand.Op = reg.K1
	if !e.AVX512 {
		mask = e.operand(machine.Operand{Reg: in.Temp})
	}
	switch in.Type {
	case ir.Float:
		e.add(x86.VCMPPS(lessQuiet, b, a, mask))
	case ir.Float64:
		e.add(x86.VCMPPD(lessQuiet, b, a, mask))
	case ir.Int64:
		e.add(x86.VPCMPGTQ(a, b, mask))
	default:
		e.add(x86.VPCMPGTD(a, b, mask))
	}
	switch dst := e.operand(in.Dst); {
	case !e.AVX512:
		e.add(x86.VBLENDVPS(mask, yes, no, dst))
	case in.Type.IsWide():
		e.add(x86.VBLENDMPD(yes, no, mask, dst))
	default:
		e.add(x86.VBLENDMPS(yes, no, mask, dst))
	}
}

// nibbleCounts has the population count of each four bits.
const nibbleCounts = "\x00\x01\x01\x02\x01\x02\x02\x03\x01\x02\x02\x03\x02\x03\x03\x04"

// countNibbles looks up each nibble's population count, and adds up the bytes of each lane. It overwrites its argument.
func (e *encoder) countNibbles(in *machine.Inst) {
	nibble, table := e.operand(in.Src[1]), e.operand(in.Src[2])
	temp, dst := machine.Operand{Reg: in.Temp}, e.operand(in.Dst)
	and, t := e.pick(simpleOps[opKey{ir.OpAnd, ir.Int}]), e.operand(temp)
	e.add(x86.VPSRLD(operand.U8(4), dst, t))
	e.add(and(nibble, t, t))
	e.add(x86.VPSHUFB(t, table, t))
	e.add(and(nibble, dst, dst))
	e.add(x86.VPSHUFB(dst, table, dst))
	e.add(x86.VPADDD(t, dst, dst))
	if in.Type.IsWide() {
		e.move(temp, machine.Operand{}, temp)
		e.add(x86.VPSADBW(t, dst, dst))
		return
	}
	for _, distance := range []operand.U8{16, 8} {
		e.add(x86.VPSLLD(distance, dst, t))
		e.add(x86.VPADDD(t, dst, dst))
	}
	e.add(x86.VPSRLD(operand.U8(24), dst, dst))
}

// shuffle swaps lanes within each 128 bits by the mask's low two bits, and whole 128s by the rest.
func (e *encoder) shuffle(dst, src operand.Op, mask int32) {
	order := func(xor int32) operand.U8 { return operand.U8(0b11_10_01_00 ^ xor*0b01_01_01_01) }
	if mask&3 != 0 {
		e.add(x86.VPSHUFD(order(mask&3), src, dst))
		src = dst
	}
	switch {
	case mask < 4:
	case e.AVX512:
		e.add(x86.VSHUFI32X4(order(mask>>2), src, src, dst))
	default:
		e.add(x86.VPERM2I128(operand.U8(1), src, src, dst))
	}
}

// table puts sixteen bytes in each 128 bits, since VPSHUFB looks no further.
func (e *encoder) table(dst machine.Operand, low, high uint64) {
	e.add(x86.MOVQ(operand.U64(low), scratchReg))
	e.add(x86.VMOVQ(scratchReg, xmm(dst)))
	e.add(x86.MOVQ(operand.U64(high), scratchReg))
	e.add(x86.VPINSRQ(operand.U8(1), scratchReg, xmm(dst), xmm(dst)))
	if whole := e.operand(dst); e.AVX512 {
		e.add(x86.VSHUFI32X4(operand.U8(0), whole, whole, whole))
	} else {
		e.add(x86.VINSERTI128(operand.U8(1), xmm(dst), whole, whole))
	}
}

// lane widens the lanes' numbers from bytes.
func (e *encoder) lane(dst machine.Operand) {
	e.add(x86.MOVQ(operand.U64(0x0706050403020100), scratchReg))
	e.add(x86.VMOVQ(scratchReg, xmm(dst)))
	if e.AVX512 {
		e.add(x86.MOVQ(operand.U64(0x0f0e0d0c0b0a0908), scratchReg))
		e.add(x86.VPINSRQ(operand.U8(1), scratchReg, xmm(dst), xmm(dst)))
	}
	e.add(x86.VPMOVZXBD(xmm(dst), e.operand(dst)))
}
