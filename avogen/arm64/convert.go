package arm64

import (
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

var narrowQuads = opcode{0x0ea12800, "xtn v%d.2s, v%d.2d"}

// extensions has the instructions that widen the lower and the upper half of the lanes.
var extensions = map[ir.Type][2]opcode{
	ir.Int: {
		{0x0f20a400, "sxtl v%d.2d, v%d.2s"},
		{0x4f20a400, "sxtl2 v%d.2d, v%d.4s"},
	},
	ir.Float: {
		{0x0e617800, "fcvtl v%d.2d, v%d.2s"},
		{0x4e617800, "fcvtl2 v%d.2d, v%d.4s"},
	},
}

// widen converts a half of the lanes to 64 bits.
func (e *encoder) widen(in *machine.Inst, dst, src int) {
	e.op(extensions[in.Type][in.Imm], dst, src)
	if in.Type == ir.Int && in.To == ir.Float64 {
		e.op(opcode{0x4e61d800, "scvtf v%d.2d, v%d.2d"}, dst, dst)
	}
}

// narrow converts two registers of 64-bit lanes to one.
func (e *encoder) narrow(in *machine.Inst, dst, lower, upper int) {
	temp := in.Temp.N
	if in.To == ir.Float {
		e.op(opcode{0x0e616800, "fcvtn v%d.2s, v%d.2d"}, temp, lower)
		e.op(opcode{0x4e616800, "fcvtn2 v%d.4s, v%d.2d"}, temp, upper)
		e.op(or, dst, temp, temp)
		return
	}
	if in.Type == ir.Float64 {
		truncate := opcode{0x4ee1b800, "fcvtzs v%d.2d, v%d.2d"}
		e.op(truncate, temp, lower)
		e.op(truncate, dst, upper)
		lower, upper = temp, dst
	}
	e.op(opcode{0x4e801800, "uzp1 v%d.4s, v%d.4s, v%d.4s"}, dst, lower, upper)
}
