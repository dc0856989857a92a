// Package metal is the [hal.Driver] for Metal. It needs macOS 12, as Go itself does.
//
// It is plain Go down to each message's selector and arguments, so it runs anywhere against the stand-in of mtltest.
// Metal ends the process on a wrong call, so every argument is checked here first.
package metal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/tune/sidecar"
)

const familyApple7 = 1007 // MTLGPUFamilyApple7

// An adapter is a GPU that has been found. It holds nothing that must be closed.
type adapter struct {
	info     hal.Info
	apple7   bool // or a later family: the M1 and up
	lowPower bool // the lesser of an Intel Mac's GPUs

	runtime  bridge.Runtime
	registry int // which of them it is
}

// Candidates lists the devices, best first: Apple's own, those not built to save power, the larger. Its error wraps
// [hal.ErrNoDevice] if there is none.
func Candidates() (found []hal.Candidate, err error) {
	r, err := bridge.Load()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", hal.ErrNoDevice, err)
	}
	o := newObjC(r)
	defer o.enter().leave()
	var all []adapter
	for device := range o.devices {
		a := o.adapter(device)
		a.info.Index = len(all)
		all = append(all, a)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: macOS shows this process no GPU", hal.ErrNoDevice)
	}
	rank := func(a adapter) int { return slices.Index([]bool{a.apple7, !a.lowPower, true}, true) }
	slices.SortStableFunc(all, func(a, b adapter) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(b.info.Memory, a.info.Memory)) })
	for _, a := range all {
		found = append(found, hal.Candidate{Info: a.info, Open: a.open})
	}
	return found, nil
}

// devices does not ask for the default one, which would switch a Mac with two GPUs to the hungrier.
func (o *objc) devices(yield func(id) bool) {
	array := o.CopyAllDevices()
	if array == 0 {
		return
	}
	defer o.release(&array)
	for i := range o.integer(array, "count") {
		if !yield(o.object(array, "objectAtIndex:", integer(i))) {
			return
		}
	}
}

func (o *objc) adapter(device id) adapter {
	a := adapter{
		apple7: o.is(device, "supportsFamily:", integer(familyApple7)), lowPower: o.is(device, "isLowPower"),
		runtime: o.Runtime, registry: o.integer(device, "registryID"),
	}
	shared, unified := o.integer(device, "maxThreadgroupMemoryLength"), o.is(device, "hasUnifiedMemory")
	features := []string{fmt.Sprintf("%d KiB of threadgroup memory", shared>>10)}
	if unified {
		features = append(features, "unified memory")
	}
	if a.apple7 {
		features = append(features, "simdgroups of 32", "8x8x8 matrices")
	}
	a.info = hal.Info{
		Box:    sidecar.Box{Device: "metal", Model: oneLine(o.text(device, "name")), Driver: o.Version(), Features: features},
		Target: catalogue.Metal(a.apple7, shared), MaxGroups: limits.MaxGroups,
		Memory: o.integer(device, "recommendedMaxWorkingSetSize"), BindingBytes: o.integer(device, "maxBufferLength"), Discrete: !unified,
	}
	return a
}

// A driver is an open GPU. Any goroutine may use it, and calls take turns.
type driver struct {
	info          hal.Info
	objc          *objc
	device, queue id
	committed     []id                // command buffers that have not been waited for
	pipelines     map[string]pipeline // by the hash of their code
}

// open needs no cache folder, as macOS keeps compiled kernels by itself.
func (a adapter) open(string) (hal.Driver, error) {
	o := newObjC(a.runtime)
	defer o.enter().leave()
	for device := range o.devices {
		if o.integer(device, "registryID") != a.registry {
			continue
		}
		queue := o.object(device, "newCommandQueue")
		if queue == 0 {
			return nil, errors.New("the GPU refuses a command queue")
		}
		d := &driver{info: a.info, objc: o, device: o.object(device, "retain"), queue: queue, pipelines: map[string]pipeline{}}
		if !a.info.Discrete {
			return mapper{d}, nil
		}
		return d, nil
	}
	return nil, errors.New("the GPU has been removed")
}

func (d *driver) Info() hal.Info { return d.info }

// Free has no answer, as Metal tells a process nothing of what others hold.
func (*driver) Free() int { return math.MaxInt }

func (d *driver) Close() error {
	defer d.objc.enter().leave()
	for _, p := range d.pipelines {
		d.objc.release(&p.id)
	}
	clear(d.pipelines)
	d.objc.release(&d.queue)
	d.objc.release(&d.device)
	return nil
}

var errClosed = errors.New("the device is closed")
