package cuda

import (
	"fmt"
	"slices"
	"time"

	"github.com/crown/crown/internal/gpu/cuda/cu"
	"github.com/crown/crown/internal/gpu/hal"
)

type driver struct {
	info    hal.Info
	device  *cu.Device
	kernels map[string]*cu.Kernel // by the hash of their code
}

func (d *driver) Info() hal.Info { return d.info }

// A buffer is what steps use. One that is [hal.ToDevice] has a source as well, which the host writes and each recording
// copies first: otherwise every block's read of it would cross the bus.
type buffer struct{ used, source *cu.Buffer }

func (b buffer) Bytes() []byte {
	if b.source != nil {
		return b.source.Bytes
	}
	return b.used.Bytes
}

func (b buffer) Close() {
	b.used.Close()
	if b.source != nil {
		b.source.Close()
	}
}

func (d *driver) Alloc(size int, where hal.Memory) (hal.Buffer, error) {
	allocate := d.device.NewDeviceBuffer
	if where == hal.Staging {
		allocate = d.device.NewHostBuffer
	}
	used, err := allocate(size)
	if err != nil {
		return nil, marked(err)
	}
	b := buffer{used: used}
	if where == hal.ToDevice {
		if b.source, err = d.device.NewHostBuffer(size); err != nil {
			used.Close()
			return nil, marked(err)
		}
	}
	return b, nil
}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	all := refreshes(steps)
	own := len(all)
	for i, s := range steps {
		step := cu.Step{Params: s.Params, Grid: s.Grid, Overlap: !s.Wait && i > 0}
		for _, r := range s.Ranges {
			step.Ranges = append(step.Ranges, cu.Range{Buffer: r.Buffer.(buffer).used, Offset: r.Offset, Size: r.Size})
		}
		if s.Kernel != nil {
			kernel, err := d.compile(s.Kernel)
			if err != nil {
				return nil, marked(fmt.Errorf("variant %s: %w", s.Kernel.Name, err))
			}
			step.Kernel, step.Threads = kernel, s.Kernel.Program.Lanes
		}
		all = append(all, step)
	}
	graph, err := d.device.Record(all, timed)
	if err != nil {
		return nil, marked(err)
	}
	return recording{graph, own}, nil
}

// refreshes returns a copy from each source that the steps depend on.
func refreshes(steps []hal.Step) (copies []cu.Step) {
	whole := func(b *cu.Buffer) cu.Range { return cu.Range{Buffer: b, Size: b.Size} }
	var seen []buffer
	for _, s := range steps {
		for _, r := range s.Ranges {
			if b := r.Buffer.(buffer); b.source != nil && !slices.Contains(seen, b) {
				seen = append(seen, b)
				copies = append(copies, cu.Step{Ranges: []cu.Range{whole(b.source), whole(b.used)}, Overlap: true})
			}
		}
	}
	return copies
}

func (d *driver) compile(k *hal.Kernel) (kernel *cu.Kernel, err error) {
	if kernel = d.kernels[k.Hash]; kernel == nil {
		if kernel, err = d.device.NewKernel(string(k.Code), k.Program.Name); err == nil {
			d.kernels[k.Hash] = kernel
		}
	}
	return kernel, err
}

func (d *driver) Close() error {
	for _, k := range d.kernels {
		k.Close()
	}
	d.device.Close()
	return nil
}

type recording struct {
	*cu.Graph
	refreshes int // how many steps come before the caller's
}

func (r recording) Run() error { return marked(r.Graph.Run()) }

func (r recording) Times() ([]time.Duration, error) {
	times, err := r.Graph.Times()
	if err != nil {
		return nil, marked(err)
	}
	return times[r.refreshes:], nil
}
