package cpu

import (
	"fmt"

	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// elements returns a strip's parts of the elements [i × n, (i+1) × n).
func elements(s graph.Strip[[]byte], i int32, n int) []byte {
	return s.Memory[s.Offset+int(i)*n*s.Size:][:n*s.Size]
}

// CopyState leaves an emptied ring as it is, since no query sees a position that has not been written.
func (d *cpu) CopyState(from, to int32) {
	if from == graph.NoState {
		for _, s := range d.strips[graph.RecurrentStates] {
			clear(elements(s, to, 1))
		}
		return
	}
	for area, n := range d.StateElements() {
		for _, s := range d.strips[area] {
			copy(elements(s, to, n), elements(s, from, n))
		}
	}
}

func (d *cpu) Transfer(t graph.Transfer) error {
	if t.Area == graph.Pages {
		if err := d.attention.reach(t.Indexes); err != nil {
			return err
		}
	}
	for i, index := range t.Indexes {
		host := t.Data[i]
		for _, s := range d.strips[t.Area] {
			if own := elements(s, index, 1); t.ToDevice {
				copy(own, host[:s.Size])
			} else {
				copy(host[:s.Size], own)
			}
			host = host[s.Size:]
		}
	}
	return nil
}

// Arithmetic goes by the portable variants, which every build has. They change with their descriptions, and all others
// give their bits.
func (d *cpu) Arithmetic() string {
	text := []byte("cpu\n")
	for _, v := range kernelsgen.Variants() {
		if v.ISA == "portable" {
			text = fmt.Appendln(text, v.Name, v.Hash)
		}
	}
	return string(text)
}
