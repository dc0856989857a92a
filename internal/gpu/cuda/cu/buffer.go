package cu

import (
	"errors"
	"fmt"
	"unsafe"
)

// Buffer is memory that kernels can address. Its contents are undefined at first.
type Buffer struct {
	Bytes []byte // the host's view, if it has one
	Size  int

	device  *Device // nil once it is closed
	address deviceptr
}

// NewDeviceBuffer allocates the GPU's own memory.
func (d *Device) NewDeviceBuffer(bytes int) (*Buffer, error) {
	return d.newBuffer(bytes, "the device's", func(b *Buffer) error { return d.api.MemAlloc(&b.address, size(bytes)) })
}

// NewHostBuffer allocates pinned memory. Each access of a kernel to it crosses the bus.
func (d *Device) NewHostBuffer(bytes int) (*Buffer, error) {
	return d.newBuffer(bytes, "pinned", func(b *Buffer) error {
		var host unsafe.Pointer
		if err := d.api.MemHostAlloc(&host, size(bytes), memHostAllocDeviceMap); err != nil {
			return err
		}
		if err := d.api.MemHostGetDevicePointer(&b.address, host, 0); err != nil {
			_ = d.api.MemFreeHost(host)
			return err
		}
		b.Bytes = unsafe.Slice((*byte)(host), bytes)
		return nil
	})
}

func (d *Device) newBuffer(bytes int, kind string, allocate func(*Buffer) error) (*Buffer, error) {
	if bytes < 1 {
		return nil, fmt.Errorf("a buffer cannot have %d bytes", bytes)
	}
	b := &Buffer{Size: bytes, device: d}
	if err := d.with(func() error { return allocate(b) }); err != nil {
		return nil, fmt.Errorf("%d bytes of %s memory: %w", bytes, kind, err)
	}
	return b, nil
}

// Close frees the buffer.
func (b *Buffer) Close() {
	if d := b.device; d != nil {
		d.free(func() error {
			if b.Bytes != nil {
				return d.api.MemFreeHost(unsafe.Pointer(&b.Bytes[0]))
			}
			return d.api.MemFree(b.address)
		})
		*b = Buffer{}
	}
}

// Range is part of a buffer.
type Range struct {
	Buffer       *Buffer
	Offset, Size int
}

func (r Range) check(d *Device) error {
	if r.Buffer == nil || r.Buffer.device != d {
		return errors.New("it is not an open buffer of this device")
	}
	if r.Offset < 0 || r.Size < 1 || r.Size > r.Buffer.Size-r.Offset {
		return fmt.Errorf("%d bytes at %d are not within its %d", r.Size, r.Offset, r.Buffer.Size)
	}
	return nil
}

func (r Range) address() deviceptr { return r.Buffer.address + deviceptr(r.Offset) }

// operand is the range as one side of a copy.
func (r Range) operand() (memoryType, unsafe.Pointer, deviceptr) {
	if r.Buffer.Bytes != nil {
		return memoryTypeHost, unsafe.Pointer(&r.Buffer.Bytes[r.Offset]), 0
	}
	return memoryTypeDevice, nil, r.address()
}
