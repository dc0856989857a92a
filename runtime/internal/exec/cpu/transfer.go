package cpu

import (
	"fmt"

	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// A strip is one part of each element of an area.
type strip struct {
	data []byte
	size int
}

func (d *cpu) ElementBytes(a graph.Area) (n int) {
	for _, s := range d.strips[a] {
		n += s.size
	}
	return n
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
			if own := s.data[int(index)*s.size:][:s.size]; t.ToDevice {
				copy(own, host[:s.size])
			} else {
				copy(host[:s.size], own)
			}
			host = host[s.size:]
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
