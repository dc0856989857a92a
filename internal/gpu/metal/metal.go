// Package metal is the [hal.Driver] for Metal, on macOS.
package metal

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/mtl"
	"github.com/crown/crown/tune/sidecar"
)

// Candidates lists the devices, best first: Apple's own, those not built to save power, the larger. Its error wraps
// [hal.ErrNoDevice] if there is none.
func Candidates() (found []hal.Candidate, err error) {
	all, err := mtl.GPUs()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", hal.ErrNoDevice, err)
	}
	rank := func(g mtl.GPU) int { return slices.Index([]bool{g.Apple7, !g.LowPower, true}, true) }
	slices.SortStableFunc(all, func(a, b mtl.GPU) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Memory, a.Memory)) })
	for _, g := range all {
		// macOS keeps compiled kernels by itself.
		found = append(found, hal.Candidate{Info: infoOf(g), Open: func(string) (hal.Driver, error) { return open(g) }})
	}
	return found, nil
}

func infoOf(g mtl.GPU) hal.Info {
	features := []string{fmt.Sprintf("%d KiB of threadgroup memory", g.Shared>>10)}
	if g.Unified {
		features = append(features, "unified memory")
	}
	if g.Apple7 {
		features = append(features, "simdgroups of 32", "8x8x8 matrices")
	}
	return hal.Info{
		Box:    sidecar.Box{Device: "metal", Model: g.Name, Driver: g.System, Features: features},
		Target: catalogue.Metal(g.Apple7, g.Shared), Memory: g.Memory, BindingBytes: g.BufferBytes,
	}
}

func open(g mtl.GPU) (hal.Driver, error) {
	device, err := g.Open()
	if err != nil {
		return nil, err
	}
	d := &driver{infoOf(g), device, map[string]*mtl.Pipeline{}}
	if g.Unified {
		return mapper{d}, nil
	}
	return d, nil
}

type driver struct {
	info      hal.Info
	device    *mtl.Device
	pipelines map[string]*mtl.Pipeline // by the hash of their code
}

// A mapper is the driver of a GPU that shares the host's memory. Any other would read mapped weights across its bus.
type mapper struct{ *driver }

func (m mapper) Map(data []byte) (hal.Buffer, error) { return wrap(m.device.Map(data)) }

func (d *driver) Info() hal.Info { return d.info }

type buffer struct{ *mtl.Buffer }

func (b buffer) Bytes() []byte { return b.Buffer.Bytes }

func (d *driver) Alloc(size int, where hal.Memory) (hal.Buffer, error) {
	if where == hal.OnDevice {
		return wrap(d.device.NewPrivateBuffer(size))
	}
	return wrap(d.device.NewSharedBuffer(size))
}

func wrap(b *mtl.Buffer, err error) (hal.Buffer, error) {
	if err != nil {
		return nil, mark(err)
	}
	return buffer{b}, nil
}

func mark(err error) error {
	if errors.Is(err, mtl.ErrOutOfMemory) {
		return fmt.Errorf("%w: %w", hal.ErrOutOfMemory, err)
	}
	return err
}

func (d *driver) Close() error {
	for _, p := range d.pipelines {
		p.Close()
	}
	d.device.Close()
	return nil
}
