package vk

import (
	"errors"
	"fmt"
	"unsafe"
)

// Buffer is memory that shaders see.
type Buffer struct {
	Size int

	// Bytes is its contents if the host sees it too, undefined at first. It must be left alone while commands run,
	// and after Close.
	Bytes []byte

	objects
	handle handle
}

const mapped = memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit

// NewBuffer allocates a buffer that the host sees, in the device's own memory if that can be mapped and has room.
func (d *Device) NewBuffer(size int) (*Buffer, error) {
	return d.firstBuffer(size, mapped|memoryPropertyDeviceLocalBit, mapped)
}

// NewHostBuffer allocates a buffer that the host reads quickly.
func (d *Device) NewHostBuffer(size int) (*Buffer, error) {
	return d.firstBuffer(size, mapped|memoryPropertyHostCachedBit, mapped)
}

// NewDeviceBuffer allocates a buffer in the device's own memory, which the host does not see.
func (d *Device) NewDeviceBuffer(size int) (*Buffer, error) {
	return d.firstBuffer(size, memoryPropertyDeviceLocalBit)
}

// firstBuffer tries each kind of memory in turn.
func (d *Device) firstBuffer(size int, choices ...uint32) (b *Buffer, err error) {
	if size < 1 {
		return nil, fmt.Errorf("a buffer cannot have %d bytes", size)
	}
	for _, properties := range choices {
		if b, err = d.newBuffer(size, properties); !errors.Is(err, ErrOutOfMemory) {
			break
		}
	}
	return b, err
}

func (d *Device) newBuffer(size int, properties uint32) (*Buffer, error) {
	b, what := &Buffer{Size: size, objects: objects{device: d}}, fmt.Sprintf("allocating %d bytes", size)
	if _, ok := d.memoryType(properties, memoryRequirements{Size: uint64(size), MemoryTypeBits: ^uint32(0)}); !ok {
		b.err = results[errorOutOfDeviceMemory]
	}
	b.handle = b.create("vkCreateBuffer", "vkDestroyBuffer", unsafe.Pointer(&bufferCreateInfo{
		baseOutStructure: typed(structureTypeBufferCreateInfo), Size: wholeWords(size),
		Usage: bufferUsageStorageBufferBit | bufferUsageTransferSrcBit | bufferUsageTransferDstBit,
	}))
	if b.err != nil {
		return finish(b, &b.objects, what)
	}
	var needs memoryRequirements
	d.api.do("vkGetBufferMemoryRequirements", d.handle, b.handle, uintptr(unsafe.Pointer(&needs)))
	index, ok := d.memoryType(properties, needs)
	if !ok {
		b.err = results[errorOutOfDeviceMemory]
	}
	memory := b.create("vkAllocateMemory", "vkFreeMemory", unsafe.Pointer(&memoryAllocateInfo{
		baseOutStructure: typed(structureTypeMemoryAllocateInfo), AllocationSize: needs.Size, MemoryTypeIndex: index,
	}))
	var first *byte
	b.try("vkBindBufferMemory", d.handle, b.handle, memory, 0)
	if properties&mapped != 0 {
		b.try("vkMapMemory", d.handle, memory, 0, uintptr(needs.Size), 0, uintptr(unsafe.Pointer(&first)))
	}
	if b.err == nil && first != nil {
		b.Bytes = unsafe.Slice(first, size)
	}
	return finish(b, &b.objects, what)
}

func (d *Device) memoryType(properties uint32, needs memoryRequirements) (index uint32, ok bool) {
	for i, t := range d.Adapter.memory.MemoryTypes[:d.Adapter.memory.MemoryTypeCount] {
		if needs.MemoryTypeBits>>i&1 != 0 && t.PropertyFlags&properties == properties && needs.Size <= d.Adapter.memory.MemoryHeaps[t.HeapIndex].Size {
			return uint32(i), true
		}
	}
	return 0, false
}

// wholeWords rounds a size up, since shaders read nothing less than a word.
func wholeWords(size int) uint64 { return (uint64(size) + 3) &^ 3 }

// Range is the part of a buffer that a shader is given.
type Range struct {
	Buffer       *Buffer
	Offset, Size int
}

// All is the whole buffer.
func (b *Buffer) All() Range { return Range{b, 0, b.Size} }

func (r Range) check(d *Device, bound bool) error {
	switch a := &d.Adapter; {
	case r.Buffer == nil || r.Buffer.device != d || r.Buffer.made == nil:
		return errors.New("it is not an open buffer of this device")
	case r.Offset < 0 || r.Size < 1 || r.Size > r.Buffer.Size-r.Offset:
		return fmt.Errorf("%d bytes at %d are not within its %d", r.Size, r.Offset, r.Buffer.Size)
	case !bound && (r.Offset|r.Size)%4 != 0:
		return fmt.Errorf("%d bytes at %d are not whole words", r.Size, r.Offset)
	case !bound:
	case r.Offset%max(a.Alignment, 4) != 0:
		return fmt.Errorf("its offset %d is not a multiple of %d", r.Offset, max(a.Alignment, 4))
	case wholeWords(r.Size) > uint64(a.BindingBytes):
		return fmt.Errorf("it has %d bytes, but the device binds at most %d", r.Size, a.BindingBytes)
	}
	return nil
}
