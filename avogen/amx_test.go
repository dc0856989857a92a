package avogen

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	avo "github.com/mmcloughlin/avo/ir"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func TestRawAMXBytesEqualLLVMs(t *testing.T) {
	e := &encoder{ISA: ISA{AMX: true}, function: avo.NewFunction("f")}
	e.configureTiles(amxLimit, machine.Operand{Imm: 192})
	for tile := range int32(len(machine.Tiles)) {
		for base := -1; base < len(scalarRegs); base++ {
			for _, offset := range []int64{0, 64, -64, 4096} {
				at, pitch := machine.Operand{Reg: machine.Reg{Class: machine.Scalar, N: base}, Imm: offset, Memory: true}, machine.Operand{Imm: 40}
				e.encode(&machine.Inst{Op: ir.OpLoad, Type: ir.FragmentA, Imm: tile, Src: []machine.Operand{at, pitch}})
				e.encode(&machine.Inst{Op: ir.OpStore, Type: ir.FragmentI, Imm: tile, Dst: at, Src: []machine.Operand{pitch}})
			}
		}
		e.encode(&machine.Inst{Op: ir.OpMMA, Type: ir.FragmentI, Imm: tile, Src: []machine.Operand{{Imm: int64(tile+1) % 8}, {Imm: int64(tile+3) % 8}}})
	}
	e.releaseTiles()
	if e.err != nil {
		t.Fatal(e.err)
	}
	var written [][]byte
	var meant []string
	mnemonics := map[string]bool{}
	for _, in := range e.function.Instructions() {
		text, comment, raw := strings.Cut(in.Opcode, " // ")
		if !raw {
			continue
		}
		var code []byte
		for part := range strings.SplitSeq(text, "; ") {
			var b byte
			if _, err := fmt.Sscanf(part, "BYTE $%v", &b); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			code = append(code, b)
		}
		written, meant = append(written, code), append(meant, comment)
		mnemonics[strings.Fields(comment)[0]] = true
	}
	if len(mnemonics) != 6 {
		t.Errorf("the instructions are %v", mnemonics)
	}
	for i, want := range testenv.Assemble(t, "x86_64", "+amx-tile,+amx-int8", meant) {
		if !bytes.Equal(written[i], want) {
			t.Fatalf("%s is written as %x, want %x", meant[i], written[i], want)
		}
	}
}
