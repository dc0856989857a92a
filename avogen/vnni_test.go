package avogen

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	avo "github.com/mmcloughlin/avo/ir"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func TestRawVNNIBytesEqualLLVMs(t *testing.T) {
	ymm := func(n int) machine.Operand { return machine.Operand{Reg: machine.Reg{Class: machine.Vector, N: n}} }
	e := &encoder{ISA: ISA{VNNI: true}, function: avo.NewFunction("f")}
	var meant []string
	for n := range 16 * 16 * 16 {
		sum, unsigned, signed := n%16, n/16%16, n/256
		e.encode(&machine.Inst{Op: ir.OpDot4, Type: ir.Int, Dst: ymm(sum), Src: []machine.Operand{ymm(unsigned), ymm(signed), ymm(sum)}})
		meant = append(meant, fmt.Sprintf("{vex} vpdpbusd %%ymm%d, %%ymm%d, %%ymm%d", signed, unsigned, sum))
	}
	lines := e.function.Instructions()
	if e.err != nil || len(lines) != len(meant) {
		t.Fatalf("%d instructions for %d: %v", len(lines), len(meant), e.err)
	}
	for i, want := range testenv.Assemble(t, "x86_64", "+avxvnni", meant) {
		code, comment, _ := strings.Cut(lines[i].Opcode, " // ")
		var head uint32
		var tail byte
		if _, err := fmt.Sscanf(code, "LONG $%v; BYTE $%v", &head, &tail); err != nil {
			t.Fatalf("%s: %v", code, err)
		}
		got := append(binary.LittleEndian.AppendUint32(nil, head), tail)
		if !bytes.Equal(got, want) || strings.ToLower(strings.ReplaceAll(comment, "Y", "%ymm")) != meant[i] {
			t.Fatalf("%s is %x, but %s is %x", lines[i].Opcode, got, meant[i], want)
		}
	}
}
