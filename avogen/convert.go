package avogen

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// lowerHalf is the register with half the width.
func (e *encoder) lowerHalf(o machine.Operand) operand.Op { return holding(o, 2*e.Target().Lanes) }

// widen converts a half of the lanes to 64 bits.
func (e *encoder) widen(in *machine.Inst) {
	from, dst := e.lowerHalf(in.Src[0]), e.operand(in.Dst)
	if in.Imm == 1 {
		from = e.lowerHalf(in.Dst)
		e.add(e.pick(extractHalf)(operand.U8(1), e.operand(in.Src[0]), from))
	}
	switch {
	case in.To == ir.Int64:
		e.add(x86.VPMOVSXDQ(from, dst))
	case in.Type == ir.Int:
		e.add(x86.VCVTDQ2PD(from, dst))
	default:
		e.add(x86.VCVTPS2PD(from, dst))
	}
}

var (
	extractHalf = simpleOp{plain: x86.VEXTRACTI64X4, avx2: three(x86.VEXTRACTI128)}
	insertHalf  = simpleOp{plain: x86.VINSERTI64X4, avx2: four(x86.VINSERTI128)}

	// narrowings has the conversions of a Float64, by their result.
	narrowings = map[ir.Type]simpleOp{
		ir.Float: {plain: x86.VCVTPD2PS, avx2: x86.VCVTPD2PSY},
		ir.Int:   {plain: x86.VCVTTPD2DQ, avx2: x86.VCVTTPD2DQY},
	}
)

// narrow converts two registers of 64-bit lanes to one.
func (e *encoder) narrow(in *machine.Inst) {
	lower, upper, dst := e.operand(in.Src[0]), e.operand(in.Src[1]), e.operand(in.Dst)
	convert := e.pick(narrowings[in.To])
	switch {
	case in.Type == ir.Int64 && !e.AVX512:
		const evenWords, inOrder = operand.U8(0b10_00_10_00), operand.U8(0b11_01_10_00)
		e.add(x86.VSHUFPS(evenWords, upper, lower, dst))
		e.add(x86.VPERMQ(inOrder, dst, dst))
		return
	case in.Type == ir.Int64:
		convert = x86.VPMOVQD
	}
	temp := e.lowerHalf(machine.Operand{Reg: in.Temp})
	e.add(convert(upper, temp))
	e.add(convert(lower, e.lowerHalf(in.Dst)))
	e.add(e.pick(insertHalf)(operand.U8(1), temp, dst, dst))
}
