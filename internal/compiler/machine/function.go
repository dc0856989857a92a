package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/ir"
)

// Function is what an emitter makes of a program.
type Function struct {
	Program *Program
	Text    string // in Go's assembly
	Bytes   []byte // what Go's assembler would make of the text
}

// SpillBytes is how much of the argument block's spill area the program uses.
func (p *Program) SpillBytes() int {
	if !p.staged && p.housed == 0 {
		return 0
	}
	return 4*p.Lanes*p.staging + p.housed
}

// InnerSpills counts the instructions that load or store a spilled value in a loop that holds no other loop.
func (p *Program) InnerSpills() (total int) {
	count, innermost := 0, false
	for _, in := range p.Insts {
		switch {
		case in.Kind == Label && in.loops() == 1:
			count, innermost = 0, true
		case in.Kind == Branch && in.loops() == 1 && innermost:
			total, innermost = total+count, false
		case p.isHome(in.Dst) || slices.ContainsFunc(in.Src, p.isHome):
			count++
		}
	}
	return total
}

// Legend lists, as comments, what the program finds at each offset of its argument block.
func (p *Program) Legend(k *ir.Kernel) string {
	var s strings.Builder
	line := func(offset int64, format string, args ...any) {
		fmt.Fprintf(&s, "// %7d  %s\n", offset, fmt.Sprintf(format, args...))
	}
	s.WriteString("// The argument block, by offset in bytes. The first instruction loads its address.\n")
	for _, b := range k.Buffers {
		if b.Access != ir.Scratch {
			line(buffersAt+8*int64(b.Slot), "%s: pointer to %v", b.Name, b.Access)
		}
	}
	for i, param := range k.Params {
		line(paramsAt+8*int64(i), "%s: %v parameter", param.Name, param.Type)
	}
	vector := 4 * p.Lanes
	line(slot(valueSlot, p.Lanes).Imm, "%d bytes through which a vector's lanes are stored one by one", p.staging*vector)
	if p.Spills > 0 {
		line(slot(p.staging, p.Lanes).Imm, "spilled values: %d, in %d bytes", p.Spills, p.housed)
	}
	for _, b := range k.Buffers {
		if b.Access == ir.Scratch {
			line(scratchAt+int64(b.Slot), "%s: %d bytes of scratch", b.Name, b.Size)
		}
	}
	return s.String()
}
