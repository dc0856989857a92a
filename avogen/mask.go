package avogen

import (
	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// opmask moves the signs of a mask's lanes to a mask register of AVX-512. Adjacent elements of 64 bits are masked as two words each.
func (e *encoder) opmask(mask machine.Operand) operand.Op {
	e.add(x86.VPMOVD2M(e.operand(mask), reg.K1))
	return reg.K1
}

// addZeroing adds a masked instruction whose other lanes get 0.
func (e *encoder) addZeroing(in *avo.Instruction, err error) {
	if err == nil {
		in.Suffixes = []string{"Z"}
	}
	e.add(in, err)
}

func (e *encoder) loadIf(dst, src, mask machine.Operand) {
	from, to := e.operand(src), e.operand(dst)
	switch size := src.Elem.Size(); {
	case e.AVX512 && size >= 4:
		e.addZeroing(x86.VMOVUPS(from, e.opmask(mask), to))
	case e.AVX512:
		// A CPU could widen and mask in one load. Bochs faults on that load's idle lanes, so no test would see it stay in bounds.
		load, narrow := x86.VMOVDQU8, holding(dst, size*e.Target().Lanes)
		if size == 2 {
			load = x86.VMOVDQU16
		}
		e.addZeroing(load(from, e.opmask(mask), narrow))
		e.add(vectorLoads[src.Elem](narrow, to))
		e.finishLoad(dst, src.Elem)
	case size >= 4:
		e.add(x86.VMASKMOVPS(from, e.operand(mask), to))
	default:
		e.err = errUnsupported
	}
}

func (e *encoder) storeIf(dst, src, mask machine.Operand) {
	from, to := e.operand(src), e.operand(dst)
	switch size := dst.Elem.Size(); {
	case !e.AVX512 && size >= 4:
		e.add(x86.VMASKMOVPS(from, e.operand(mask), to))
	case !e.AVX512:
		e.err = errUnsupported
	case size >= 4:
		e.add(x86.VMOVUPS(from, e.opmask(mask), to))
	case dst.Elem == ir.F16:
		e.add(x86.VCVTPS2PH(toNearestEven, from, e.opmask(mask), to))
	case size == 2:
		e.add(x86.VPMOVDW(from, e.opmask(mask), to))
	default:
		e.add(x86.VPMOVDB(from, e.opmask(mask), to))
	}
}

// gather works on a copy of the mask, which the instruction clears.
func (e *encoder) gather(in *machine.Inst) {
	base, mask, to := in.Src[0], in.Src[1], e.operand(in.Dst)
	from := operand.Mem{Base: gp(base.Reg), Disp: int(base.Imm), Index: e.operand(in.Src[2]).(reg.Register), Scale: 1}
	gather, signs := x86.VGATHERDPS, x86.VPMOVD2M
	if in.Type.IsWide() {
		gather, signs = x86.VGATHERQPD, x86.VPMOVQ2M
	}
	if e.AVX512 {
		e.add(signs(e.operand(mask), reg.K1))
		e.add(gather(from, reg.K1, to))
		return
	}
	temp := e.operand(machine.Operand{Reg: in.Temp})
	e.add(x86.VMOVAPS(e.operand(mask), temp))
	e.add(gather(temp, from, to))
}
