package vulkan

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
)

type buffer struct {
	hal.Allocation
	objects
	handle handle
}

const mapped = memoryPropertyHostVisibleBit | memoryPropertyHostCoherentBit

// choices has the properties that each kind of memory may have, best first.
var choices = [...][]uint32{
	hal.OnDevice: {memoryPropertyDeviceLocalBit},
	hal.ToDevice: {mapped | memoryPropertyDeviceLocalBit, mapped},
	hal.Staging:  {mapped | memoryPropertyHostCachedBit, mapped},
}

// heaps lists those that hold the weights: a card's largest of its own, or all that an integrated GPU has.
func (a *Adapter) heaps() (all []int) {
	heaps := a.memory.MemoryHeaps[:a.memory.MemoryHeapCount]
	for i, heap := range heaps {
		switch {
		case !a.Discrete:
			all = append(all, i)
		case heap.Flags&memoryHeapDeviceLocalBit != 0 && (all == nil || heap.Size > heaps[all[0]].Size):
			all = []int{i}
		}
	}
	return all
}

func (d *driver) Free() (free int) {
	if !slices.Contains(d.extensions, budgetExtension) {
		return math.MaxInt
	}
	all := physicalDeviceMemoryProperties2{baseOutStructure: typed(structureTypePhysicalDeviceMemoryProperties2)}
	budget := physicalDeviceMemoryBudgetPropertiesEXT{baseOutStructure: typed(structureTypePhysicalDeviceMemoryBudgetPropertiesEXT)}
	all.chain(&budget.baseOutStructure)
	d.api.do("vkGetPhysicalDeviceMemoryProperties2", d.handle, uintptr(unsafe.Pointer(&all)))
	for _, heap := range d.heaps() {
		free += max(int(budget.HeapBudget[heap])-int(budget.HeapUsage[heap]), 0)
	}
	return free
}

func (d *driver) Alloc(size int, where hal.Memory) (_ hal.Buffer, err error) {
	if size < 1 {
		return nil, fmt.Errorf("a buffer cannot have %d bytes", size)
	}
	allowed := choices[where]
	if where == hal.OnDevice && !d.Discrete { // whose own heap may be a small part of the memory that it shares with the host
		allowed = append(slices.Clip(allowed), mapped)
	}
	for _, properties := range allowed {
		b := &buffer{Allocation: hal.Allocation{Owner: d, Size: size}, objects: objects{driver: d}}
		b.allocate(properties)
		if err = b.finish(fmt.Sprintf("allocating %d bytes", size)); err == nil {
			return b, nil
		}
		if !errors.Is(err, hal.ErrOutOfMemory) {
			break
		}
	}
	return nil, err
}

func (b *buffer) allocate(properties uint32) {
	d, size := b.driver, b.Size
	if _, ok := d.memoryType(properties, memoryRequirements{Size: uint64(size), MemoryTypeBits: ^uint32(0)}); !ok {
		b.err = results[errorOutOfDeviceMemory]
	}
	b.handle = b.create("vkCreateBuffer", "vkDestroyBuffer", unsafe.Pointer(&bufferCreateInfo{
		baseOutStructure: typed(structureTypeBufferCreateInfo), Size: wholeWords(size),
		Usage: bufferUsageStorageBufferBit | bufferUsageTransferSrcBit | bufferUsageTransferDstBit,
	}))
	if b.err != nil {
		return
	}
	var needs memoryRequirements
	d.api.do("vkGetBufferMemoryRequirements", d.device, b.handle, uintptr(unsafe.Pointer(&needs)))
	index, ok := d.memoryType(properties, needs)
	if !ok {
		b.err = results[errorOutOfDeviceMemory]
	}
	memory := b.create("vkAllocateMemory", "vkFreeMemory", unsafe.Pointer(&memoryAllocateInfo{
		baseOutStructure: typed(structureTypeMemoryAllocateInfo), AllocationSize: needs.Size, MemoryTypeIndex: index,
	}))
	var first *byte
	b.try("vkBindBufferMemory", d.device, b.handle, memory, 0)
	if properties&mapped != 0 {
		b.try("vkMapMemory", d.device, memory, 0, uintptr(needs.Size), 0, uintptr(unsafe.Pointer(&first)))
	}
	if b.err == nil && first != nil {
		b.Host = unsafe.Slice(first, size)
	}
}

func (d *driver) memoryType(properties uint32, needs memoryRequirements) (index uint32, ok bool) {
	for i, t := range d.memory.MemoryTypes[:d.memory.MemoryTypeCount] {
		if needs.MemoryTypeBits>>i&1 != 0 && t.PropertyFlags&properties == properties && needs.Size <= d.memory.MemoryHeaps[t.HeapIndex].Size {
			return uint32(i), true
		}
	}
	return 0, false
}

// wholeWords rounds a size up, since shaders read nothing less than a word.
func wholeWords(size int) uint64 { return (uint64(size) + 3) &^ 3 }

func (b *buffer) Close() {
	b.objects.Close()
	b.Allocation = hal.Allocation{}
}

func bufferOf(r hal.Range) handle { return r.Buffer.(*buffer).handle }
