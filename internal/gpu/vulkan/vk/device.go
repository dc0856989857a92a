package vk

import (
	"fmt"
	"slices"
	"unsafe"
)

// Device is an opened adapter, with one compute queue.
type Device struct {
	Adapter Adapter

	api           *functions
	handle, queue handle
	cache         handle // of pipelines, if there is one
}

// Open starts the adapter with the features that are true in it. Clear one first to go without.
func (a Adapter) Open() (*Device, error) {
	if a.Unfit != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Name, a.Unfit)
	}
	f := a.features()
	if a.Dot {
		f.dot.ShaderIntegerDotProduct = 1
	}
	if a.NarrowStores {
		f.bytes.StorageBuffer8BitAccess, f.halves.StorageBuffer16BitAccess = 1, 1
	}
	a.enableSubgroups(f)
	queue := deviceQueueCreateInfo{
		baseOutStructure: typed(structureTypeDeviceQueueCreateInfo), QueueFamilyIndex: a.family, QueueCount: 1, PQueuePriorities: new(float32(1)),
	}
	info := deviceCreateInfo{baseOutStructure: typed(structureTypeDeviceCreateInfo), QueueCreateInfoCount: 1, PQueueCreateInfos: &queue}
	info.PNext = unsafe.Pointer(&f.head)
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = cStrings(a.extensions)

	d := &Device{Adapter: a, api: a.api}
	if err := a.api.try("vkCreateDevice", a.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.handle))); err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Name, err)
	}
	a.api.do("vkGetDeviceQueue", d.handle, uintptr(a.family), 0, uintptr(unsafe.Pointer(&d.queue)))
	return d, nil
}

// Close shuts the device down.
func (d *Device) Close() {
	if d.handle != 0 {
		d.api.do("vkDestroyPipelineCache", d.handle, d.cache, 0)
		d.api.do("vkDestroyDevice", d.handle, 0)
		d.handle = 0
	}
}

// objects is what one of the package's types has made on a device. After a failure it makes no more, so a run of
// calls needs one check at its end.
type objects struct {
	device *Device
	made   []object
	err    error
}

type object struct {
	handle  handle
	destroy string
}

// create calls a function of the usual form (device, info, allocator, result).
func (o *objects) create(create, destroy string, info unsafe.Pointer) (h handle) {
	o.try(create, o.device.handle, uintptr(info), 0, uintptr(unsafe.Pointer(&h)))
	return o.own(h, destroy)
}

func (o *objects) own(h handle, destroy string) handle {
	if o.err == nil {
		o.made = append(o.made, object{h, destroy})
	}
	return h
}

//go:uintptrescapes
func (o *objects) try(name string, args ...uintptr) {
	if o.err == nil {
		o.err = o.device.api.try(name, args...)
	}
}

// Close frees it on the device.
func (o *objects) Close() {
	for _, made := range slices.Backward(o.made) {
		o.device.api.do(made.destroy, o.device.handle, made.handle, 0)
	}
	o.made = nil
}

// finish returns what was being made, or undoes it.
func finish[T any](v *T, o *objects, what string) (*T, error) {
	if o.err != nil {
		o.Close()
		return nil, fmt.Errorf("%s on %s: %w", what, o.device.Adapter.Name, o.err)
	}
	return v, nil
}
