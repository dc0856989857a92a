package cuda

import (
	"fmt"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
)

// A buffer is the GPU's own memory, pinned memory of the host's, or both. One that is [hal.ToDevice] is both, and each
// recording first copies the host's to the GPU's: otherwise every block's read of it would cross the bus.
type buffer struct {
	hal.Allocation
	where   hal.Memory
	address deviceptr // which steps use
}

func (d *driver) Alloc(bytes int, where hal.Memory) (hal.Buffer, error) {
	if bytes < 1 {
		return nil, fmt.Errorf("a buffer cannot have %d bytes", bytes)
	}
	b := &buffer{Allocation: hal.Allocation{Owner: d, Size: bytes}, where: where}
	if err := d.with(func() error { return b.allocate(d.api) }); err != nil {
		b.Close()
		return nil, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	return b, nil
}

func (b *buffer) allocate(api *functions) error {
	var host unsafe.Pointer
	if b.where != hal.OnDevice {
		if err := api.MemHostAlloc(&host, size(b.Size), memHostAllocDeviceMap); err != nil {
			return err
		}
		b.Host = unsafe.Slice((*byte)(host), b.Size)
	}
	if b.where == hal.Staging {
		return api.MemHostGetDevicePointer(&b.address, host, 0)
	}
	var address deviceptr // A call that fails may leave anything here.
	if err := api.MemAlloc(&address, size(b.Size)); err != nil {
		return err
	}
	b.address = address
	return nil
}

func (b *buffer) Close() {
	d, open := b.Owner.(*driver)
	if open && b.Host != nil {
		d.free(func() error { return d.api.MemFreeHost(unsafe.Pointer(&b.Host[0])) })
	}
	if open && b.where != hal.Staging && b.address != 0 {
		d.free(func() error { return d.api.MemFree(b.address) })
	}
	*b = buffer{}
}

func address(r hal.Range) deviceptr { return r.Buffer.(*buffer).address + deviceptr(r.Offset) }

// operand is a range as one side of a copy.
func operand(r hal.Range) (memoryType, unsafe.Pointer, deviceptr) {
	if b := r.Buffer.(*buffer); b.where == hal.Staging {
		return memoryTypeHost, unsafe.Pointer(&b.Host[r.Offset]), 0
	}
	return memoryTypeDevice, nil, address(r)
}

// zeroing and copying are of one row, which needs no pitch.
func zeroing(r hal.Range) *memsetNodeParamsV1 {
	element := 4
	if (r.Offset|r.Size)%element != 0 {
		element = 1
	}
	return &memsetNodeParamsV1{Dst: address(r), ElementSize: uint32(element), Width: size(r.Size / element), Height: 1}
}

func copying(from, to hal.Range) *memcpy3DV2 {
	c := &memcpy3DV2{WidthInBytes: size(from.Size), Height: 1, Depth: 1}
	c.SrcMemoryType, c.SrcHost, c.SrcDevice = operand(from)
	c.DstMemoryType, c.DstHost, c.DstDevice = operand(to)
	return c
}

// uploading copies what the host has written in a [hal.ToDevice] buffer.
func (b *buffer) uploading() *memcpy3DV2 {
	return &memcpy3DV2{
		SrcMemoryType: memoryTypeHost, SrcHost: unsafe.Pointer(&b.Host[0]),
		DstMemoryType: memoryTypeDevice, DstDevice: b.address,
		WidthInBytes: size(b.Size), Height: 1, Depth: 1,
	}
}
