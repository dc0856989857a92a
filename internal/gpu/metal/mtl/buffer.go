package mtl

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/crown/crown/internal/gpu/metal/mtl/bridge"
)

// MTLResourceOptions. Hazards are left tracked, which is what orders one encoder's work after another's.
const (
	storageShared  = 0 << 4
	storagePrivate = 2 << 4
)

// Buffer is memory that kernels see.
type Buffer struct {
	Size int

	// Bytes is its contents if the host sees it too. It must be left alone while commands run, and after Close.
	Bytes []byte

	// ReadOnly is set if it is the caller's own memory, whose pages may not be writable.
	ReadOnly bool

	device *Device
	id     id
}

// NewPrivateBuffer allocates a buffer that the host does not see.
func (d *Device) NewPrivateBuffer(size int) (*Buffer, error) {
	return d.newBuffer(size, storagePrivate, nil)
}

// NewSharedBuffer allocates a buffer that the host sees.
func (d *Device) NewSharedBuffer(size int) (*Buffer, error) {
	return d.newBuffer(size, storageShared, nil)
}

// Map makes a buffer of whole pages from one call of mmap, with no copy. They must outlive it.
func (d *Device) Map(data []byte) (*Buffer, error) {
	page := os.Getpagesize()
	if first := uintptr(unsafe.Pointer(unsafe.SliceData(data))); first%uintptr(page) != 0 || len(data)%page != 0 {
		return nil, fmt.Errorf("cannot map %d bytes at %#x: they are not whole pages of %d", len(data), first, page)
	}
	return d.newBuffer(len(data), storageShared, data)
}

func (d *Device) newBuffer(size, storage int, data []byte) (*Buffer, error) {
	o := d.objc
	defer o.enter().leave()
	b := &Buffer{Size: size, Bytes: data, ReadOnly: data != nil, device: d}
	switch {
	case d.device == 0:
		return nil, errClosed
	case size < 1:
		return nil, fmt.Errorf("a buffer cannot have %d bytes", size)
	case size > d.GPU.BufferBytes:
		return nil, fmt.Errorf("allocating %d bytes: %w: a buffer may have at most %d", size, ErrOutOfMemory, d.GPU.BufferBytes)
	case b.ReadOnly:
		b.id = o.object(d.device, "newBufferWithBytesNoCopy:length:options:deallocator:",
			bridge.PointerTo(&data[0]), integer(size), integer(storage), object(0))
	default:
		b.id = o.object(d.device, "newBufferWithLength:options:", integer(size), integer(storage))
	}
	if b.id != 0 && storage == storageShared && !b.ReadOnly {
		if first := o.send(bridge.Pointer, b.id, "contents").Pointer; first != nil {
			b.Bytes = unsafe.Slice((*byte)(first), size)
		} else {
			o.release(&b.id)
		}
	}
	if b.id == 0 {
		return nil, fmt.Errorf("allocating %d bytes: %w", size, ErrOutOfMemory)
	}
	return b, nil
}

// Close frees the buffer.
func (b *Buffer) Close() {
	defer b.device.objc.enter().leave()
	b.device.objc.release(&b.id)
	b.Bytes = nil
}

// Range is part of a buffer.
type Range struct {
	Buffer       *Buffer
	Offset, Size int
}

// All is the whole buffer.
func (b *Buffer) All() Range { return Range{b, 0, b.Size} }

func (r Range) check(d *Device, bound bool) error {
	const vector = 16 // the largest type that a kernel can load, to which an offset must be aligned
	switch {
	case r.Buffer == nil || r.Buffer.device != d || r.Buffer.id == 0:
		return errors.New("it is not an open buffer of this device")
	case r.Offset < 0 || r.Size < 1 || r.Size > r.Buffer.Size-r.Offset:
		return fmt.Errorf("%d bytes at %d are not within its %d", r.Size, r.Offset, r.Buffer.Size)
	case !bound && (r.Offset|r.Size)%4 != 0: // which macOS asks of a blit
		return fmt.Errorf("%d bytes at %d are not whole words", r.Size, r.Offset)
	case bound && r.Offset%vector != 0:
		return fmt.Errorf("its offset %d is not a multiple of %d", r.Offset, vector)
	}
	return nil
}
