package mtltest

import (
	"os"
	"unsafe"

	"github.com/crown/crown/internal/gpu/metal/bridge"
)

const threadgroupBytes = 32 << 10

var pageBytes = os.Getpagesize()

func (m objc) CopyAllDevices() (id bridge.ID) {
	m.call(func() {
		m.pool() // Metal autoreleases as it starts.
		array := m.owned("NSArray", nil)
		for _, g := range m.gpus {
			array.hold(m.newObject("MTLDevice", g))
		}
		id = array.id
	})
	return id
}

func (c call) gpu() gpu { return c.self.state.(gpu) }

var deviceMethods = map[string]method{
	"name":                         {"@", func(c call) any { return c.newText(c.gpu().name) }},
	"hasUnifiedMemory":             {"B", func(c call) any { return c.gpu().unified }},
	"isLowPower":                   {"B", func(c call) any { return c.gpu().lowPower }},
	"recommendedMaxWorkingSetSize": {"q", func(c call) any { return c.gpu().memory }},
	"maxBufferLength":              {"q", func(c call) any { return c.bufferBytes }},
	"maxThreadgroupMemoryLength":   {"q", func(call) any { return threadgroupBytes }},
	"registryID":                   {"q", func(c call) any { return 1<<32 + len(c.gpu().name) }}, // which differs between them
	"supportsFamily:": {"Bq", func(c call) any {
		const apple1, apple7, mac2 = 1001, 1007, 2002
		return c.int(0) == mac2 || c.gpu().apple7 && apple1 <= c.int(0) && c.int(0) <= apple7
	}},
	"newCommandQueue": {"@", func(c call) any { return c.owned("MTLCommandQueue", c.gpu()) }},

	"newBufferWithLength:options:": {"@qq", func(c call) any {
		b := c.newBuffer(c.int(0), c.int(1))
		if b == nil {
			return nil
		}
		b.data = make([]byte, c.int(0))
		poison(b.data)
		c.counts.Allocated += len(b.data)
		return c.owned("MTLBuffer", b)
	}},
	"newBufferWithBytesNoCopy:length:options:deallocator:": {"@^qq@", func(c call) any {
		require(int(uintptr(c.pointer(0)))%pageBytes == 0 && c.int(1)%pageBytes == 0, "no-copy memory that is not whole pages")
		require(c.args[3].ID() == 0, "a deallocator, which the stand-in cannot call")
		b := c.newBuffer(c.int(1), c.int(2))
		if b == nil {
			return nil
		}
		require(!b.private, "no-copy memory with private storage")
		b.data, b.mapped = unsafe.Slice((*byte)(c.pointer(0)), c.int(1)), true
		c.counts.Mapped += len(b.data)
		return c.owned("MTLBuffer", b)
	}},

	"newLibraryWithSource:options:error:":        {"@@@^", newLibrary},
	"newComputePipelineStateWithFunction:error:": {"@@^", newPipeline},
}

type buffer struct {
	data            []byte
	private, mapped bool
}

// newBuffer returns nil if the allocation is to fail.
func (c call) newBuffer(length, options int) *buffer {
	const shared, private = 0x00, 0x20
	require(length > 0 && length <= c.bufferBytes, "a buffer of %d bytes", length)
	require(options == shared || options == private, "the resource options %#x, which would need synchronizing by hand", options)
	if c.allocations.fails() {
		return nil
	}
	return &buffer{private: options == private}
}

func (b *buffer) free() {
	if !b.private && !b.mapped { // The host may still have its address.
		poison(b.data)
	}
}

// poison makes NaNs of every width of float.
func poison(data []byte) {
	for n := copy(data, "\xff"); n < len(data); n *= 2 {
		copy(data[n:], data[:n])
	}
}

var bufferMethods = map[string]method{
	"contents": {"^", func(c call) any {
		b := c.self.state.(*buffer)
		require(!b.private, "contents of a private buffer")
		return bridge.PointerTo(&b.data[0])
	}},
}
