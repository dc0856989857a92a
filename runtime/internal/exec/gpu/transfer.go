package gpu

import (
	"crypto/sha256"
	"fmt"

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

// A ferry carries a transfer through a staging buffer, a bufferful at a time.
type ferry struct {
	*gpu
	toDevice bool
	used     int
	steps    []hal.Step
	host     [][]byte // what the buffer holds, in order
}

// Transfer makes one copy of each strip for each run of consecutive indexes, as a copy costs more than its bytes do.
func (d *gpu) Transfer(t graph.Transfer) error {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	strips := d.strips[t.Area]
	if err := d.stage(strips); err != nil {
		return err
	}
	f, offset := ferry{gpu: d, toDevice: t.ToDevice}, 0
	for _, s := range strips {
		for i := 0; i < len(t.Indexes); {
			n := 1
			for i+n < len(t.Indexes) && t.Indexes[i+n] == t.Indexes[i]+int32(n) && (n+1)*s.Size <= d.staging.Size {
				n++
			}
			f.add(elements(s, int(t.Indexes[i]), n))
			for ; n > 0; i, n = i+1, n-1 {
				f.host = append(f.host, t.Data[i][offset:][:s.Size])
			}
		}
		offset += s.Size
	}
	f.cross()
	return d.err
}

// stage allocates the staging buffer at its first use. A failure of that leaves the device as good as it was.
func (d *gpu) stage(strips []graph.Strip[hal.Range]) error {
	size := graph.PieceBytes
	for _, s := range strips {
		size = max(size, roundUp(s.Size, hal.Alignment))
	}
	if size <= d.staging.Size || d.err != nil {
		return d.err
	}
	b, err := d.driver.Alloc(size, hal.Staging)
	if err == nil {
		d.buffers, d.staging = append(d.buffers, b), hal.Range{Buffer: b, Size: size}
	}
	return err
}

func (f *ferry) add(own hal.Range) {
	if f.used+own.Size > f.staging.Size {
		f.cross()
	}
	from, to := own, f.staging.From(f.used).First(own.Size)
	if f.toDevice {
		from, to = to, from
	}
	f.steps, f.used = append(f.steps, hal.Step{Ranges: []hal.Range{from, to}, Wait: f.used == 0}), f.used+own.Size // none overlap
}

func (f *ferry) cross() {
	if f.err == nil && f.used > 0 {
		f.fail(f.run())
	}
	f.used, f.steps, f.host = 0, nil, f.host[:0]
}

func (f *ferry) run() error {
	r, err := f.driver.Record(f.steps, false)
	if err != nil {
		return err
	}
	defer r.Close()
	staged := f.staging.Bytes()
	if f.toDevice {
		for _, part := range f.host {
			staged = staged[copy(staged, part):]
		}
		return r.Run()
	}
	if err := r.Run(); err != nil {
		return err
	}
	for _, part := range f.host {
		staged = staged[copy(part, staged):]
	}
	return nil
}

// Arithmetic leaves the schedules out. They change a GPU's last bits, but so does the way that a prompt is cut into passes.
func (d *gpu) Arithmetic() string {
	sum, raced := sha256.New(), map[[2]string]bool{}
	for _, e := range d.usable(d.entries) {
		if slot := [2]string{e.Kernel.Name, e.Kernel.Format}; e.Races == 0 || !raced[slot] { // a race's candidates have one description
			raced[slot] = e.Races != 0
			description, err := e.Kernel.IR()
			fmt.Fprintln(sum, description, err)
		}
	}
	return fmt.Sprintf("%s %s %x\n", d.Box().Device, d.Box().Model, sum.Sum(nil))
}
