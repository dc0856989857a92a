package metal

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/bridge"
)

// MTLResourceOptions. Hazards are left tracked, which is what orders one encoder's work after another's.
const (
	storageShared  = 0 << 4
	storagePrivate = 2 << 4
)

type buffer struct {
	hal.Allocation
	objc *objc
	id   id
}

func (d *driver) Alloc(size int, where hal.Memory) (hal.Buffer, error) {
	if where == hal.OnDevice {
		return d.newBuffer(size, storagePrivate, nil)
	}
	return d.newBuffer(size, storageShared, nil)
}

// A mapper is the driver of a GPU that shares the host's memory. Any other would read mapped weights across its bus.
type mapper struct{ *driver }

// Map needs whole pages from one call of mmap.
func (d mapper) Map(data []byte) (hal.Buffer, error) {
	page := os.Getpagesize()
	if first := uintptr(unsafe.Pointer(unsafe.SliceData(data))); first%uintptr(page) != 0 || len(data)%page != 0 {
		return nil, fmt.Errorf("cannot map %d bytes at %#x: they are not whole pages of %d", len(data), first, page)
	}
	return d.newBuffer(len(data), storageShared, data)
}

func (d *driver) newBuffer(size, storage int, data []byte) (hal.Buffer, error) {
	o := d.objc
	defer o.enter().leave()
	b := &buffer{Allocation: hal.Allocation{Owner: d, Size: size, Host: data, ReadOnly: data != nil}, objc: o}
	switch {
	case d.device == 0:
		return nil, errClosed
	case size < 1:
		return nil, fmt.Errorf("a buffer cannot have %d bytes", size)
	case size > d.info.BindingBytes:
		return nil, fmt.Errorf("allocating %d bytes: %w: a buffer may have at most %d", size, hal.ErrOutOfMemory, d.info.BindingBytes)
	case b.ReadOnly:
		b.id = o.object(d.device, "newBufferWithBytesNoCopy:length:options:deallocator:",
			bridge.PointerTo(&data[0]), integer(size), integer(storage), object(0))
	default:
		b.id = o.object(d.device, "newBufferWithLength:options:", integer(size), integer(storage))
	}
	if b.id != 0 && storage == storageShared && !b.ReadOnly {
		if first := o.send(bridge.Pointer, b.id, "contents").Pointer; first != nil {
			b.Host = unsafe.Slice((*byte)(first), size)
		} else {
			o.release(&b.id)
		}
	}
	if b.id == 0 {
		return nil, fmt.Errorf("allocating %d bytes: %w", size, hal.ErrOutOfMemory)
	}
	return b, nil
}

func (b *buffer) Close() {
	defer b.objc.enter().leave()
	b.objc.release(&b.id)
	b.Allocation = hal.Allocation{}
}
