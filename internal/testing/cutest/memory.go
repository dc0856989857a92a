package cutest

import (
	"bytes"
	"slices"
	"sort"
)

// An allocation is memory of the device's own, or pinned memory of the host's.
type allocation struct {
	data           []byte
	address        uint64 // for kernels
	pinned, mapped bool
}

// poison is a NaN in every float format, and an index far out of bounds.
const poison = 0xff

// nextAddress is not canonical, so the host faults on it. It never repeats, and leaves a gap after each allocation.
var nextAddress uint64 = 0x00de << 48

func (g *gpu) newAllocation(size uint64) *allocation {
	const gap, alignment = 1 << 33, 256 // no more alignment than is promised
	require(size > 0, "INVALID_VALUE", "it asks for no bytes")
	a := &allocation{data: bytes.Repeat([]byte{poison}, int(size)), address: nextAddress + alignment}
	nextAddress += (size/gap + 2) * gap
	g.allocations = append(g.allocations, a)
	return a
}

// memoryInfo leaves its second result in the arguments.
func (c call) memoryInfo(args []uint64) uint64 {
	args[0] = uint64(c.gpu.memory)
	return uint64(max(c.gpu.room-c.gpu.held, 0))
}

func (c call) allocate(args []uint64) uint64 {
	if !c.gpu.spills && args[0] > uint64(c.gpu.room-c.gpu.held) {
		fail("OUT_OF_MEMORY")
	}
	c.gpu.held += int(args[0])
	return c.gpu.newAllocation(args[0]).address
}

func (c call) allocateHost(args []uint64) uint64 {
	const most = 2 << 30
	mapped := constant("CU_MEMHOSTALLOC_DEVICEMAP")
	require(args[1]&^mapped == 0, "INVALID_VALUE", "the stand-in lacks the flags %#x", args[1])
	if args[0] > most {
		fail("OUT_OF_MEMORY")
	}
	a := c.gpu.newAllocation(args[0])
	a.pinned, a.mapped = true, args[1] == mapped
	return addressOf(a.data)
}

// pinnedAt returns the allocation that holds an address of the host's, and the offset in it.
func (g *gpu) pinnedAt(host uint64) (*allocation, uint64) {
	i := slices.IndexFunc(g.allocations, func(a *allocation) bool { return a.pinned && host-addressOf(a.data) < uint64(len(a.data)) })
	require(i >= 0, "INVALID_VALUE", "%#x is not in pinned memory", host)
	return g.allocations[i], host - addressOf(g.allocations[i].data)
}

func (c call) mapHost(args []uint64) uint64 {
	a, offset := c.gpu.pinnedAt(args[0])
	require(a.mapped && args[1] == 0, "INVALID_VALUE", "the memory is not mapped, or the flags are not 0")
	return a.address + offset
}

func (c call) free(args []uint64) uint64 {
	a := c.gpu.at(args[0])
	require(a != nil && !a.pinned && a.address == args[0], "INVALID_VALUE", "%#x is not from cuMemAlloc", args[0])
	c.gpu.held -= len(a.data)
	return c.remove(a)
}

func (c call) freeHost(args []uint64) uint64 {
	a, offset := c.gpu.pinnedAt(args[0])
	require(offset == 0, "INVALID_VALUE", "%#x is not from cuMemHostAlloc", args[0])
	for i := range a.data { // for a host that goes on reading it
		a.data[i] = poison
	}
	return c.remove(a)
}

func (c call) remove(a *allocation) uint64 {
	c.gpu.allocations = slices.DeleteFunc(c.gpu.allocations, func(b *allocation) bool { return a == b })
	return 0
}

func (g *gpu) at(address uint64) *allocation {
	i := sort.Search(len(g.allocations), func(i int) bool { return g.allocations[i].address > address }) - 1
	if i < 0 || address-g.allocations[i].address >= uint64(len(g.allocations[i].data)) {
		return nil
	}
	return g.allocations[i]
}

// Find makes a gpu the memory that kernels see.
func (g *gpu) Find(address uint64) (data []byte, start uint64, ok bool) {
	if a := g.at(address); a != nil && (!a.pinned || a.mapped) {
		return a.data, a.address, true
	}
	return nil, 0, false
}

// span returns bytes that must lie within one live allocation.
func (g *gpu) span(address, size uint64) []byte {
	a := g.at(address)
	require(a != nil, "INVALID_VALUE", "%#x is not in a live allocation", address)
	offset := address - a.address
	require(size > 0 && size <= uint64(len(a.data))-offset, "INVALID_VALUE",
		"%d bytes at %d are not within an allocation of %d", size, offset, len(a.data))
	return a.data[offset:][:size]
}

// operand returns the device's address of one side of a copy, whose stated kind of memory must be true.
func (g *gpu) operand(memoryType, address uint64) uint64 {
	if memoryType == constant("CU_MEMORYTYPE_HOST") {
		a, offset := g.pinnedAt(address)
		return a.address + offset
	}
	a := g.at(address)
	require(memoryType == constant("CU_MEMORYTYPE_DEVICE") && a != nil && !a.pinned, "INVALID_VALUE",
		"%#x is not memory of type %d", address, memoryType)
	return address
}
