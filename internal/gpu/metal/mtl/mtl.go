// Package mtl is the part of Metal that runs compute kernels. It needs macOS 12, as Go itself does.
//
// It is plain Go down to each message's selector and arguments, so it runs anywhere against the stand-in of mtltest.
// Metal ends the process on a wrong call, so every argument is checked here first.
package mtl

import (
	"errors"

	"github.com/crown/crown/internal/gpu/metal/mtl/bridge"
)

// ErrOutOfMemory marks a failure for want of memory. Metal overcommits, so a run may be the first to report it.
var ErrOutOfMemory = errors.New("out of memory")

const familyApple7 = 1007 // MTLGPUFamilyApple7

// GPU describes a device, and holds nothing that must be closed.
type GPU struct {
	Name   string
	System string // the version of macOS, of which the driver is a part

	Apple7   bool // or a later family: the M1 and up
	Unified  bool // it shares the host's memory
	LowPower bool // the lesser of an Intel Mac's GPUs

	Memory      int // bytes that it can use without paging
	BufferBytes int // of the largest buffer
	Shared      int // bytes of threadgroup memory

	runtime  bridge.Runtime
	registry int // which of them it is
}

// GPUs lists the devices. It is an error if there is none.
func GPUs() (all []GPU, err error) {
	r, err := bridge.Load()
	if err != nil {
		return nil, err
	}
	o := newObjC(r)
	defer o.enter().leave()
	for device := range o.devices {
		all = append(all, GPU{
			Name: oneLine(o.text(device, "name")), System: r.Version(),
			Apple7:  o.is(device, "supportsFamily:", integer(familyApple7)),
			Unified: o.is(device, "hasUnifiedMemory"), LowPower: o.is(device, "isLowPower"),
			Memory: o.integer(device, "recommendedMaxWorkingSetSize"), BufferBytes: o.integer(device, "maxBufferLength"),
			Shared:  o.integer(device, "maxThreadgroupMemoryLength"),
			runtime: r, registry: o.integer(device, "registryID"),
		})
	}
	if len(all) == 0 {
		return nil, errors.New("macOS shows this process no GPU")
	}
	return all, nil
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

// Device is an open GPU. Any goroutine may use it, and calls take turns.
type Device struct {
	GPU GPU

	objc          *objc
	device, queue id
}

// Open starts the device.
func (g GPU) Open() (*Device, error) {
	o := newObjC(g.runtime)
	defer o.enter().leave()
	for device := range o.devices {
		if o.integer(device, "registryID") != g.registry {
			continue
		}
		queue := o.object(device, "newCommandQueue")
		if queue == 0 {
			return nil, errors.New("the GPU refuses a command queue")
		}
		return &Device{g, o, o.object(device, "retain"), queue}, nil
	}
	return nil, errors.New("the GPU has been removed")
}

// Close frees the device, once its buffers and pipelines are closed.
func (d *Device) Close() {
	defer d.objc.enter().leave()
	d.objc.release(&d.queue)
	d.objc.release(&d.device)
}

var errClosed = errors.New("the device is closed")
