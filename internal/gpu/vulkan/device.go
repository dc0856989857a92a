package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
)

// A driver is an opened adapter, with one compute queue.
type driver struct {
	Adapter
	device, queue handle
	pipelines     map[string]*pipeline // by the hash of their code
	cache         cache
}

// Open starts the adapter with the features that are true in it. Clear one first to go without. Compiled code is kept
// in cacheDir, unless that is empty.
func (a Adapter) Open(cacheDir string) (hal.Driver, error) {
	if a.Unfit != nil {
		return nil, fmt.Errorf("cannot use %s: %w", a.Name, a.Unfit)
	}
	// The instance that listed the adapter has ended, so the driver finds it again in one of its own.
	api, err := connect(a.api.layers)
	if err != nil {
		return nil, err
	}
	all, err := api.adapters()
	i := slices.IndexFunc(all, func(b Adapter) bool { // two cards of one model differ only in their index
		return b.index == a.index && b.Name == a.Name && b.Memory == a.Memory && b.cacheID == a.cacheID
	})
	if i < 0 {
		api.disconnect()
		return nil, cmp.Or(err, errors.New("the GPU has been removed"))
	}
	d := &driver{Adapter: all[i], pipelines: map[string]*pipeline{}}
	d.Adapter.Adapter = a.Adapter
	if err := d.start(); err != nil {
		api.disconnect()
		return nil, fmt.Errorf("cannot use %s: %w", a.Name, err)
	}
	d.openCache(cacheDir)
	return d, nil
}

func (d *driver) start() error {
	f := d.features()
	if d.Dot {
		f.dot.ShaderIntegerDotProduct = 1
	}
	if d.NarrowStores {
		f.bytes.StorageBuffer8BitAccess, f.halves.StorageBuffer16BitAccess = 1, 1
	}
	d.enableSubgroups(f)
	queue := deviceQueueCreateInfo{
		baseOutStructure: typed(structureTypeDeviceQueueCreateInfo), QueueFamilyIndex: d.family, QueueCount: 1, PQueuePriorities: new(float32(1)),
	}
	info := deviceCreateInfo{baseOutStructure: typed(structureTypeDeviceCreateInfo), QueueCreateInfoCount: 1, PQueueCreateInfos: &queue}
	info.PNext = unsafe.Pointer(&f.head)
	info.EnabledExtensionCount, info.PpEnabledExtensionNames = cStrings(d.extensions)

	if err := d.api.try("vkCreateDevice", d.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.device))); err != nil {
		return err
	}
	d.api.do("vkGetDeviceQueue", d.device, uintptr(d.family), 0, uintptr(unsafe.Pointer(&d.queue)))
	return nil
}

func (d *driver) Close() error {
	if d.device != 0 {
		d.closeCache()
		for _, p := range d.pipelines {
			p.Close()
		}
		d.api.do("vkDestroyDevice", d.device, 0)
		d.api.disconnect()
		d.device = 0
	}
	return nil
}

// objects is what one of the package's types has made on a device. After a failure it makes no more, so a run of
// calls needs one check at its end.
type objects struct {
	driver *driver
	made   []object
	err    error
}

type object struct {
	handle  handle
	destroy string
}

// create calls a function of the usual form (device, info, allocator, result).
func (o *objects) create(create, destroy string, info unsafe.Pointer) (h handle) {
	o.try(create, o.driver.device, uintptr(info), 0, uintptr(unsafe.Pointer(&h)))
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
		o.err = o.driver.api.try(name, args...)
	}
}

// Close frees it on the device.
func (o *objects) Close() {
	for _, made := range slices.Backward(o.made) {
		o.driver.api.do(made.destroy, o.driver.device, made.handle, 0)
	}
	o.made = nil
}

// finish undoes what was being made, if that has failed.
func (o *objects) finish(what string) error {
	if o.err == nil {
		return nil
	}
	o.Close()
	return fmt.Errorf("%s on %s: %w", what, o.driver.Name, o.err)
}
