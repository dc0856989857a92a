package arm64

import (
	"fmt"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// A transfer is a load or store in its form with an unsigned offset, which counts in units of its size.
type transfer struct {
	bits uint32
	size int64
	text string // up to the register's number
}

// noRegister is for a transfer that has a hint of 0 in the register's place.
const noRegister = -1

// The tables are by size in bytes, where 0 is a whole register.
var (
	vectorLoads  = map[int]transfer{4: {0xbd400000, 4, "ldr s"}, 8: {0xfd400000, 8, "ldr d"}, 0: {0x3dc00000, 16, "ldr q"}}
	vectorStores = map[int]transfer{4: {0xbd000000, 4, "str s"}, 8: {0xfd000000, 8, "str d"}, 0: {0x3d800000, 16, "str q"}}
	scalarStores = map[int]transfer{
		1: {0x39000000, 1, "strb w"}, 2: {0x79000000, 2, "strh w"}, 4: {0xb9000000, 4, "str w"},
		8: {0xf9000000, 8, "str x"}, 0: {0xf9000000, 8, "str x"},
	}
	repeatedLoads = map[int]opcode{
		1: {0x4d40c000, "ld1r {v%d.16b}, [x%d]"}, 2: {0x4d40c400, "ld1r {v%d.8h}, [x%d]"},
		4: {0x4d40c800, "ld1r {v%d.4s}, [x%d]"}, 8: {0x4d40cc00, "ld1r {v%d.2d}, [x%d]"},
	}
	scalarLoads = map[ir.Elem]transfer{
		ir.U8: {0x39400000, 1, "ldrb w"}, ir.I8: {0x39800000, 1, "ldrsb x"}, ir.U16: {0x79400000, 2, "ldrh w"},
		ir.I32: {0xb9800000, 4, "ldrsw x"}, ir.I64: {0xf9400000, 8, "ldr x"}, 0: {0xf9400000, 8, "ldr x"},
	}
)

// The steps between four elements as they lie in memory and four lanes.
var (
	widenHalves = opcode{0x2f10a400, "uxtl v%d.4s, v%d.4h"}
	narrowWords = opcode{0x0e612800, "xtn v%d.4h, v%d.4s"}
	narrowAgain = opcode{0x0e212800, "xtn v%d.8b, v%d.8h"}

	widenings = map[ir.Elem][]opcode{
		ir.F16:  {{0x0e217800, "fcvtl v%d.4s, v%d.4h"}},
		ir.BF16: {{0x2e613800, "shll v%d.4s, v%d.4h, #16"}},
		ir.U16:  {widenHalves},
		ir.U8:   {{0x2f08a400, "uxtl v%d.8h, v%d.8b"}, widenHalves},
		ir.I8:   {{0x0f08a400, "sxtl v%d.8h, v%d.8b"}, {0x0f10a400, "sxtl v%d.4s, v%d.4h"}},
	}
	narrowings = map[ir.Elem][]opcode{
		ir.F16: {{0x0e216800, "fcvtn v%d.4h, v%d.4s"}},
		ir.U16: {narrowWords},
		ir.U8:  {narrowWords, narrowAgain},
		ir.I8:  {narrowWords, narrowAgain},
	}
)

var repeat = opcode{0x4e040c00, "dup v%d.4s, w%d"}

func (e *encoder) move(dst, src machine.Operand, temp int) {
	to, from := number(dst), number(src)
	switch {
	case dst.Is(machine.Vector) && src.Memory:
		if src.Uniform {
			e.op(repeatedLoads[src.Elem.Size()], to, e.address(src))
		} else {
			e.access(vectorLoads[lanes*src.Elem.Size()%16], to, src)
		}
		for _, step := range widenings[src.Elem] {
			e.op(step, to, to)
		}
	case dst.Is(machine.Vector) && src.Is(machine.Vector):
		e.op(or, to, from, from)
	case dst.Is(machine.Vector) && src.IsImm() && src.Imm == 0:
		e.op(opcode{0x6f00e400, "movi v%d.2d, #0"}, to)
	case dst.Is(machine.Vector):
		e.op(repeat, to, e.inRegister(src))
	case src.Is(machine.Vector) && dst.Is(machine.Scalar):
		e.op(opcode{0x4e042c00, "smov x%d, v%d.s[0]"}, to, from)
	case src.Is(machine.Vector) && dst.Uniform:
		e.access(vectorStores[dst.Elem.Size()], from, dst)
	case src.Is(machine.Vector):
		for _, step := range narrowings[dst.Elem] {
			e.op(step, temp, from)
			from = temp
		}
		e.access(vectorStores[lanes*dst.Elem.Size()%16], from, dst)
	case dst.Memory:
		e.access(scalarStores[dst.Elem.Size()], from, dst)
	case src.Memory:
		e.access(scalarLoads[src.Elem], to, src)
	case src.IsImm():
		e.immediate(to, src.Imm)
	default:
		e.addImmediate(to, from, 0)
	}
}

// address returns a register that holds the whole address.
func (e *encoder) address(m machine.Operand) int {
	if m.Imm == 0 {
		return number(m)
	}
	e.addImmediate(scratchReg, number(m), m.Imm)
	return scratchReg
}

func (e *encoder) access(t transfer, r int, m machine.Operand) {
	base, offset := number(m), m.Imm
	if offset < 0 || offset%t.size != 0 || offset/t.size >= 1<<12 {
		base, offset = e.address(m), 0
	}
	if r != noRegister {
		t.bits, t.text = t.bits|uint32(r), fmt.Sprint(t.text, r)
	}
	e.word(t.bits|uint32(offset/t.size)<<10|uint32(base)<<5, "%s, [x%d, #%d]", t.text, base, offset)
}
