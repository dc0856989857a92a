package avogen

import (
	"encoding/binary"
	"fmt"
	"strings"

	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// Neither avo nor Go's assembler knows AMX, so its instructions are bytes, with AT&T's syntax as a comment.
//
// Tile state belongs to a thread, and Go may move a goroutine to another between any two calls. It never does so within a
// kernel: its preemption signal passes over assembly and code that it does not know, and Linux restores the tiles when a
// signal's handler returns. So a kernel configures the tiles on entry and releases them on exit, and leaves no state behind.

// amxLimit is the largest product of palette 1, whose tiles have 16 lines of 64 bytes.
var amxLimit = ir.Shape{M: 16, N: 16, K: 64}

// amx adds a VEX.128.0F38.W0 instruction.
func (e *encoder) amx(prefix, opcode byte, f fields, format string, args ...any) {
	f.encoding, f.hasRM, f.vectorBytes = vectorForm("", vex, prefix, map0F38, opcode), true, 16
	code := f.appendTo(nil)
	parts := make([]string, len(code))
	for i, b := range code {
		parts[i] = fmt.Sprintf("BYTE $%#02x", b)
	}
	e.function.AddInstruction(&avo.Instruction{Opcode: strings.Join(parts, "; ") + " // " + fmt.Sprintf(format, args...)})
	e.layout.code = append(e.layout.code, code...)
}

// lines returns the fields and the text of a tile's place in memory. The scratch register is given the lines' pitch.
func (e *encoder) lines(tile int, at, pitch machine.Operand) (fields, string) {
	e.add(x86.MOVL(operand.U32(pitch.Imm), scratchReg.As32()))
	base := gp(at.Reg)
	f := fields{reg: tile, memory: true, rm: int(base.PhysicalIndex()), displacement: int(at.Imm), indexed: true, index: int(scratchReg.PhysicalIndex())}
	return f, fmt.Sprintf("%d(%%r%s,%%rax)", at.Imm, strings.ToLower(strings.TrimPrefix(base.Asm(), "R")))
}

func (e *encoder) tile(in *machine.Inst) {
	switch tile := int(in.Imm); {
	case !e.AMX:
		e.err = errUnsupported
	case in.Op == ir.OpLoad:
		f, place := e.lines(tile, in.Src[0], in.Src[1])
		e.amx(0xf2, 0x4b, f, "tileloadd %s, %%tmm%d", place, tile)
	case in.Op == ir.OpStore:
		f, place := e.lines(tile, in.Dst, in.Src[0])
		e.amx(0xf3, 0x4b, f, "tilestored %%tmm%d, %s", tile, place)
	default:
		unsigned, signed := int(in.Src[0].Imm), int(in.Src[1].Imm)
		e.amx(0xf2, 0x49, fields{reg: tile}, "tilezero %%tmm%d", tile)
		e.amx(0xf3, 0x5e, fields{reg: tile, rm: signed, vvvv: unsigned}, "tdpbsud %%tmm%d, %%tmm%d, %%tmm%d", unsigned, signed, tile)
	}
}

// configureTiles builds LDTILECFG's operand in the argument block, since a kernel has no data of its own.
func (e *encoder) configureTiles(shape ir.Shape, at machine.Operand) {
	const palette, widthsAt, heightsAt = 1, 16, 48
	config := [64]byte{palette}
	for i, elem := range machine.Tiles {
		lines, length := shape.LinesOf(elem)
		config[widthsAt+2*i], config[heightsAt+i] = byte(length*elem.Size()), byte(lines)
	}
	for i := 0; i < len(config); i += 8 {
		e.add(x86.MOVQ(e.operand(machine.Operand{Imm: int64(binary.LittleEndian.Uint64(config[i:]))}), scratchReg))
		e.add(x86.MOVQ(scratchReg, operand.Mem{Base: argsReg, Disp: int(at.Imm) + i}))
	}
	e.amx(0, 0x49, fields{memory: true, rm: int(argsReg.PhysicalIndex()), displacement: int(at.Imm)}, "ldtilecfg %d(%%rdi)", at.Imm)
}

func (e *encoder) releaseTiles() { e.amx(0, 0x49, fields{}, "tilerelease") }
