// Package vulkan is the [hal.Driver] for Vulkan 1.1 and later.
package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/vulkan/vk"
	"github.com/crown/crown/tune/sidecar"
)

func candidateOf(a vk.Adapter) hal.Candidate {
	c := hal.Candidate{Unfit: a.Unfit, Info: hal.Info{
		Target: catalogue.ForAdapter(a), Memory: a.Memory, BindingBytes: a.BindingBytes,
		Box: sidecar.Box{Device: "vulkan", Model: a.Name, Driver: fmt.Sprintf("%#x", a.Driver), Features: features(a)},
	}}
	const bindings = 7 // attention's; the delta rule takes one more, which is found out when it is compiled
	if least := catalogue.Baseline(); c.Unfit == nil && (a.Threads < least.Threads || a.Shared < least.Scratch || a.Bindings < bindings) {
		c.Unfit = fmt.Errorf("a shader may have %d threads, %d bytes of shared memory and %d buffers, and needs %d, %d and %d",
			a.Threads, a.Shared, a.Bindings, least.Threads, least.Scratch, bindings)
	}
	return c
}

func features(a vk.Adapter) []string {
	list := []string{fmt.Sprint("subgroups of ", a.Subgroup)}
	if a.Dot {
		list = append(list, "integer dot")
	}
	if a.NarrowStores {
		list = append(list, "narrow stores")
	}
	if a.Shuffles {
		list = append(list, "shuffles")
	}
	for _, m := range a.Matrices {
		list = append(list, fmt.Sprintf("%dx%dx%d matrices", m[0], m[1], m[2]))
	}
	return list
}

// adapters lists the devices, best first: the fit, the real, those with memory of their own, the larger.
func adapters() (*vk.Instance, []vk.Adapter, error) {
	instance, err := vk.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", hal.ErrNoDevice, err)
	}
	all, err := instance.Adapters()
	if len(all) == 0 {
		instance.Close()
		return nil, nil, fmt.Errorf("%w: %w", hal.ErrNoDevice, cmp.Or(err, errors.New("the installed drivers find none")))
	}
	rank := func(a vk.Adapter) int {
		return slices.Index([]bool{candidateOf(a).Unfit != nil, a.Software, !a.Discrete, true}, true)
	}
	slices.SortStableFunc(all, func(a, b vk.Adapter) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(b.Memory, a.Memory)) })
	return instance, all, nil
}

// Candidates lists the devices, best first. Its error wraps [hal.ErrNoDevice] if there is none.
func Candidates() (found []hal.Candidate, err error) {
	instance, all, err := adapters()
	if err != nil {
		return nil, err
	}
	defer instance.Close()
	for i, a := range all {
		c := candidateOf(a)
		c.Open = func(cacheDir string) (hal.Driver, error) { return open(i, cacheDir) }
		found = append(found, c)
	}
	return found, nil
}

// open has an instance of its own, so that a candidate holds nothing that must be closed.
func open(place int, cacheDir string) (hal.Driver, error) {
	instance, all, err := adapters()
	if err != nil {
		return nil, err
	}
	a := all[min(place, len(all)-1)]
	d := &driver{info: candidateOf(a).Info, instance: instance, pipelines: map[string]*vk.Pipeline{}}
	if d.device, err = a.Open(); err != nil {
		instance.Close()
		return nil, err
	}
	d.cache = openCache(d.device, cacheDir)
	return d, nil
}

type driver struct {
	info      hal.Info
	instance  *vk.Instance
	device    *vk.Device
	pipelines map[string]*vk.Pipeline // by the hash of their code
	cache     cache
}

func (d *driver) Info() hal.Info { return d.info }

type buffer struct{ *vk.Buffer }

func (b buffer) Bytes() []byte { return b.Buffer.Bytes }

func (d *driver) Alloc(size int, where hal.Memory) (hal.Buffer, error) {
	b, err := [...]func(int) (*vk.Buffer, error){
		hal.OnDevice: d.device.NewDeviceBuffer, hal.ToDevice: d.device.NewBuffer, hal.Staging: d.device.NewHostBuffer,
	}[where](size)
	if errors.Is(err, vk.ErrOutOfMemory) {
		err = fmt.Errorf("%w: %w", hal.ErrOutOfMemory, err)
	}
	if err != nil {
		return nil, err
	}
	return buffer{b}, nil
}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	dispatches := make([]vk.Dispatch, len(steps))
	for i, s := range steps {
		pipeline, err := d.pipeline(s)
		if err != nil {
			return nil, err
		}
		dispatches[i] = vk.Dispatch{Pipeline: pipeline, Params: s.Params, Workgroups: s.Grid, Overlap: !s.Wait}
		for _, r := range s.Ranges {
			dispatches[i].Buffers = append(dispatches[i].Buffers, vk.Range{Buffer: r.Buffer.(buffer).Buffer, Offset: r.Offset, Size: r.Size})
		}
	}
	if timed {
		return d.device.RecordTimed(dispatches...)
	}
	return d.device.Record(dispatches...)
}

func (d *driver) pipeline(s hal.Step) (p *vk.Pipeline, err error) {
	if s.Kernel == nil {
		return nil, nil
	}
	if p = d.pipelines[s.Kernel.Hash]; p == nil {
		if p, err = d.device.NewPipeline(s.Kernel.Code, len(s.Ranges), len(s.Params)); err != nil {
			return nil, fmt.Errorf("variant %s: %w", s.Kernel.Name, err)
		}
		d.pipelines[s.Kernel.Hash] = p
	}
	return p, nil
}

func (d *driver) Close() error {
	d.cache.save(d.device)
	for _, p := range d.pipelines {
		p.Close()
	}
	d.device.Close()
	d.instance.Close()
	return nil
}
