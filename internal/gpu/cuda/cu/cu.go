// Package cu is the part of CUDA's driver API that running PTX takes. It needs NVIDIA's driver, for CUDA 11.4 or later,
// and neither the toolkit nor cgo.
//
// Any goroutine may use a [Device], and several may at once if each has its own buffers and graphs.
package cu

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
)

// Version is the newest CUDA that a driver supports, as 1000 × major + 10 × minor.
type Version int

func (v Version) String() string { return fmt.Sprintf("CUDA %d.%d", v/1000, v%1000/10) }

// Adapter is a GPU that has been found. It holds nothing that must be closed.
type Adapter struct {
	Name       string
	Driver     Version
	SM         int    // its compute capability, as 10 × major + minor
	Memory     int    // bytes
	Grid       [3]int // the most blocks along each axis
	Integrated bool   // its memory is the host's
	Prohibited bool   // its compute mode lets no program use it

	api    *functions
	device device
}

// Adapters lists the GPUs in the driver's order. If there is none, its error wraps [ErrUnavailable] or [ErrNoDevice].
func Adapters() ([]Adapter, error) {
	api, version, err := load()
	if err != nil {
		return nil, err
	}
	var count int32
	if err := api.DeviceGetCount(&count); err != nil || count < 1 {
		return nil, cmp.Or(err, ErrNoDevice)
	}
	all := make([]Adapter, count)
	for i := range all {
		all[i] = Adapter{Driver: version, api: api}
		if err := all[i].describe(int32(i)); err != nil {
			return nil, fmt.Errorf("GPU %d: %w", i, err)
		}
	}
	return all, nil
}

func (a *Adapter) describe(ordinal int32) error {
	if err := a.api.DeviceGet(&a.device, ordinal); err != nil {
		return err
	}
	var name [256]byte
	var memory size
	err := cmp.Or(a.api.DeviceGetName(&name[0], int32(len(name)-1), a.device), a.api.DeviceTotalMem(&memory, a.device))
	get := func(attribute deviceAttribute) int {
		var value int32
		err = cmp.Or(err, a.api.DeviceGetAttribute(&value, attribute, a.device))
		return int(value)
	}
	a.Name, a.Memory = goString(&name[0]), int(memory)
	a.SM = 10*get(deviceAttributeComputeCapabilityMajor) + get(deviceAttributeComputeCapabilityMinor)
	a.Grid = [3]int{get(deviceAttributeMaxGridDimX), get(deviceAttributeMaxGridDimY), get(deviceAttributeMaxGridDimZ)}
	a.Integrated, a.Prohibited = get(deviceAttributeIntegrated) != 0, get(deviceAttributeComputeMode) == computeModeProhibited
	return err
}

// Device is a stream in a GPU's primary context, which it shares with whatever else in the process uses CUDA.
type Device struct {
	Adapter Adapter

	api     *functions
	context context // 0 once it is closed
	stream  stream
}

// Open starts the GPU.
func (a Adapter) Open() (*Device, error) {
	d := &Device{Adapter: a, api: a.api}
	if err := d.api.DevicePrimaryCtxRetain(&d.context, a.device); err != nil {
		return nil, err
	}
	if err := d.with(func() error { return d.api.StreamCreate(&d.stream, streamNonBlocking) }); err != nil {
		_ = d.api.DevicePrimaryCtxRelease(a.device)
		return nil, err
	}
	return d, nil
}

// with makes calls in the device's context. A context is current on an OS thread, so the goroutine stays on one
// meanwhile. The thread is left as it was found, as its next user may have a context of its own there.
func (d *Device) with(calls func() error) error {
	if d.context == 0 {
		return errors.New("the device is closed")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.api.CtxPushCurrent(d.context); err != nil {
		return err
	}
	defer d.api.CtxPopCurrent(new(context)) //nolint:errcheck // The calls are made, and the next push does not depend on it.
	return calls()
}

// free is [Device.with] for calls that free something. They fail once the device is lost, which has been reported by
// then, and the context's release frees whatever is left.
func (d *Device) free(calls func() error) { _ = d.with(calls) }

// Close frees the device, once its buffers, kernels and graphs are closed.
func (d *Device) Close() {
	if d.context != 0 {
		d.free(func() error { return d.api.StreamDestroy(d.stream) })
		_ = d.api.DevicePrimaryCtxRelease(d.Adapter.device)
		d.context = 0
	}
}
