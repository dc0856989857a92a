package gpu

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/graph"
)

// elements returns a strip's parts of n elements, from the first on.
func elements(s graph.Strip[hal.Range], first, n int) hal.Range {
	return s.Memory.From(s.Offset + first*s.Size).First(n * s.Size)
}

func (d *gpu) CopyState(from, to int32) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	var steps []hal.Step
	for area, n := range d.StateElements() {
		for _, s := range d.strips[area] {
			if n > 0 && from != graph.NoState {
				steps = append(steps, hal.Step{Ranges: []hal.Range{elements(s, int(from)*n, n), elements(s, int(to)*n, n)}})
			} else if graph.Area(area) == graph.RecurrentStates {
				steps = append(steps, hal.Step{Ranges: []hal.Range{elements(s, int(to), 1)}})
			}
		}
	}
	if d.err == nil && len(steps) > 0 {
		d.fail(hal.RunOnce(d.driver, steps, nil))
	}
}

// Transfer makes one copy of each strip for each run of consecutive indexes, as a copy costs more than its bytes do.
func (d *gpu) Transfer(t graph.Transfer) error {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	if err := d.stage(); err != nil {
		return err
	}
	offset := 0
	for _, s := range d.strips[t.Area] {
		for i := 0; i < len(t.Indexes); {
			parts := [][]byte{t.Data[i][offset:][:s.Size]}
			for n := 1; i+n < len(t.Indexes) && t.Indexes[i+n] == t.Indexes[i]+int32(n) && (n+1)*s.Size <= d.stager.buffer.Size; n++ {
				parts = append(parts, t.Data[i+n][offset:][:s.Size])
			}
			if own := elements(s, int(t.Indexes[i]), len(parts)); t.ToDevice {
				staged := d.stager.write(own)
				for _, part := range parts {
					staged = staged[copy(staged, part):]
				}
			} else {
				d.stager.read(own, parts)
			}
			i += len(parts)
		}
		offset += s.Size
	}
	d.fail(d.stager.flush())
	return d.err
}

// stage allocates the staging buffer at its first use. A failure of that leaves the device as good as it was.
func (d *gpu) stage() error {
	if d.stager != nil || d.err != nil {
		return d.err
	}
	size := graph.PieceBytes
	for _, s := range slices.Concat(d.strips[:]...) {
		size = max(size, s.Size)
	}
	s, err := newStager(d.driver, size)
	if err == nil {
		d.buffers, d.stager = append(d.buffers, s.buffer.Buffer), s
	}
	return err
}

// Arithmetic leaves the schedules out. They change a GPU's last bits, but so does the way that a prompt is cut into passes.
func (d *gpu) Arithmetic() string {
	sum, raced := sha256.New(), map[[2]string]bool{}
	for _, e := range d.usable(d.target, d.entries) {
		if slot := [2]string{e.Kernel.Name, e.Kernel.Format}; e.Races == 0 || !raced[slot] { // a race's candidates have one description
			raced[slot] = e.Races != 0
			description, err := e.Kernel.IR()
			fmt.Fprintln(sum, description, err)
		}
	}
	return fmt.Sprintf("%s %s %x\n", d.Box().Device, d.Box().Model, sum.Sum(nil))
}
