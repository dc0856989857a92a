package avogen

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

func (e *encoder) move(dst, src, temp machine.Operand) {
	switch {
	case dst.Is(machine.Vector) && src.Memory:
		e.load(dst, src)
	case dst.Is(machine.Vector) && src.Is(machine.Vector):
		e.add(x86.VMOVAPS(e.operand(src), e.operand(dst)))
	case dst.Is(machine.Vector) && src.Is(machine.Scalar):
		e.repeat(dst, gp(src.Reg))
	case dst.Is(machine.Vector) && src.Imm == 0:
		e.add(e.pick(simpleOps[opKey{ir.OpXor, ir.Int}])(xmm(dst), xmm(dst), xmm(dst)))
	case dst.Is(machine.Vector):
		e.add(x86.MOVL(operand.U32(src.Imm), scratchReg.As32()))
		e.repeat(dst, scratchReg)
	case src.Is(machine.Vector) && dst.Is(machine.Scalar):
		e.add(x86.VMOVD(xmm(src), gp(dst.Reg).As32()))
		e.add(x86.MOVLQSX(gp(dst.Reg).As32(), gp(dst.Reg)))
	case src.Is(machine.Vector):
		e.store(dst, src, temp)
	default:
		e.moveScalar(dst, src)
	}
}

// repeat puts a scalar's low 32 bits in every lane.
func (e *encoder) repeat(dst machine.Operand, src reg.GPPhysical) {
	if e.AVX512 {
		e.add(x86.VPBROADCASTD(src.As32(), e.operand(dst)))
		return
	}
	e.add(x86.VMOVD(src.As32(), xmm(dst)))
	e.add(x86.VPBROADCASTD(xmm(dst), e.operand(dst)))
}

var (
	vectorLoads = map[ir.Elem]constructor{
		0: x86.VMOVUPS, ir.F32: x86.VMOVUPS, ir.I32: x86.VMOVUPS, ir.F64: x86.VMOVUPS, ir.I64: x86.VMOVUPS,
		ir.F16: x86.VCVTPH2PS, ir.BF16: x86.VPMOVZXWD, ir.U16: x86.VPMOVZXWD, ir.I8: x86.VPMOVSXBD, ir.U8: x86.VPMOVZXBD,
	}
	repeatedLoads = map[int]constructor{1: x86.VPBROADCASTB, 2: x86.VPBROADCASTW, 4: x86.VPBROADCASTD, 8: x86.VPBROADCASTQ}
	scalarLoads   = map[ir.Elem]constructor{
		0: two(x86.MOVQ), ir.I64: two(x86.MOVQ), ir.I32: two(x86.MOVLQSX),
		ir.U16: two(x86.MOVWQZX), ir.I8: two(x86.MOVBQSX), ir.U8: two(x86.MOVBQZX),
	}
)

func (e *encoder) load(dst, src machine.Operand) {
	from, to := e.operand(src), e.operand(dst)
	if size := src.Elem.Size(); src.Uniform {
		e.add(repeatedLoads[size](from, to))
		if size >= 4 {
			return
		}
		from = holding(dst, size*e.Target().Lanes)
	}
	e.add(vectorLoads[src.Elem](from, to))
	e.finishLoad(dst, src.Elem)
}

func (e *encoder) finishLoad(dst machine.Operand, elem ir.Elem) {
	if elem == ir.BF16 {
		e.add(x86.VPSLLD(operand.U8(16), e.operand(dst), e.operand(dst)))
	}
}

const toNearestEven = operand.U8(0)

func (e *encoder) store(dst, src, temp machine.Operand) {
	from, to := e.operand(src), e.operand(dst)
	switch size := dst.Elem.Size(); {
	case dst.Uniform && size == 8:
		e.add(x86.VMOVLPD(xmm(src), to))
	case dst.Uniform:
		e.add(x86.VMOVSS(xmm(src), to))
	case dst.Elem == 0 || size >= 4:
		e.add(x86.VMOVUPS(from, to))
	case dst.Elem == ir.F16:
		e.add(x86.VCVTPS2PH(toNearestEven, from, to))
	case e.AVX512 && size == 2:
		e.add(x86.VPMOVDW(from, to))
	case e.AVX512:
		e.add(x86.VPMOVDB(from, to))
	default: // AVX2 narrows only with saturation, so the high bits are cleared first
		const lowQuadwords = operand.U8(0b10_00)
		t, high := e.operand(temp), operand.U8(32-8*size)
		e.add(x86.VPSLLD(high, from, t))
		e.add(x86.VPSRLD(high, t, t))
		e.add(x86.VPACKUSDW(t, t, t))
		e.add(x86.VPERMQ(lowQuadwords, t, t))
		if size == 2 {
			e.add(x86.VMOVUPS(xmm(temp), to))
			return
		}
		e.add(x86.VPACKUSWB(xmm(temp), xmm(temp), xmm(temp)))
		e.add(x86.VMOVQ(xmm(temp), to))
	}
}

func (e *encoder) moveScalar(dst, src machine.Operand) {
	from, to := e.operand(src), e.operand(dst)
	switch {
	case src.Memory:
		e.add(scalarLoads[src.Elem](from, to))
	case dst.Elem.Size() == 4:
		e.add(x86.MOVL(gp(src.Reg).As32(), to))
	case dst.Elem.Size() == 2:
		e.add(x86.MOVW(gp(src.Reg).As16(), to))
	case dst.Elem.Size() == 1:
		e.add(x86.MOVB(gp(src.Reg).As8(), to))
	default:
		e.add(x86.MOVQ(from, to))
	}
}
