package mtltest

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/internal/testing/mslsim"
)

const maxArguments = 31

type encoder struct {
	*commandBuffer
	parent    *object // which holds all that is encoded
	pipeline  *pipeline
	arguments [maxArguments]argument
}

type argument struct {
	data     []byte
	offset   int
	readOnly string // what it is, if a kernel may not write it
}

func (c call) newEncoder(class string) *object {
	b := c.commandBuffer()
	require(b.open == nil, "two open encoders")
	require(b.status == notEnqueued, "an encoder for a committed command buffer")
	e := &encoder{commandBuffer: b, parent: c.self}
	o := c.autoreleased(class, e)
	b.open = e
	b.barrier()
	return o
}

func (e *encoder) free() {} // Its command buffer's is not its own.

func (e *encoder) add(command func() error) {
	last := &e.groups[len(e.groups)-1]
	*last = append(*last, command)
}

func (e *encoder) buffer(c call, id bridge.ID) *buffer {
	return e.parent.hold(c.find(id, "MTLBuffer")).state.(*buffer)
}

// encoding makes a method that needs its encoder to be open.
func encoding(signature string, run func(c call, e *encoder)) method {
	return method{signature, func(c call) any {
		e := c.self.state.(*encoder)
		require(e.open == e, "use of an encoder after endEncoding")
		run(c, e)
		return nil
	}}
}

var endEncoding = encoding("v", func(_ call, e *encoder) { e.open = nil })

var computeMethods = map[string]method{
	"endEncoding": endEncoding,
	"setComputePipelineState:": encoding("v@", func(c call, e *encoder) {
		e.pipeline = e.parent.hold(c.object(0, "MTLComputePipelineState")).state.(*pipeline)
	}),
	"setBuffers:offsets:withRange:": encoding("v^^R", func(c call, e *encoder) {
		first, n := c.args[2].Words[0], c.args[2].Words[1]
		require(first < maxArguments && n <= maxArguments-first, "%d buffers at index %d", n, first)
		offsets := unsafe.Slice((*int)(c.pointer(1)), n)
		for i, id := range unsafe.Slice((*bridge.ID)(c.pointer(0)), n) {
			b, offset := e.buffer(c, id), offsets[i]
			require(offset >= 0 && offset < len(b.data), "the offset %d in a buffer of %d bytes", offset, len(b.data))
			require(offset%16 == 0, "the unaligned offset %d", offset)
			e.arguments[int(first)+i] = argument{b.data[offset:], offset, map[bool]string{true: "mapped memory"}[b.mapped]}
		}
	}),
	"setBytes:length:atIndex:": encoding("v^qq", func(c call, e *encoder) {
		require(c.int(1) > 0 && c.int(1) <= 4<<10, "setBytes of %d bytes", c.int(1))
		require(uint(c.int(2)) < maxArguments, "setBytes at index %d", c.int(2))
		e.arguments[c.int(2)] = argument{slices.Clone(unsafe.Slice((*byte)(c.pointer(0)), c.int(1))), 0, "the memory of setBytes"}
	}),
	"memoryBarrierWithScope:": encoding("vq", func(c call, e *encoder) {
		const buffers = 1
		require(c.int(0)&buffers != 0, "a barrier that leaves out buffers")
		c.counts.Barriers++
		e.barrier()
	}),
	"dispatchThreadgroups:threadsPerThreadgroup:": encoding("vSS", dispatch),
}

// dispatch takes the arguments away, so that one which a kernel only inherits from the last shows as unbound.
func dispatch(c call, e *encoder) {
	p, grid, threads := e.pipeline, c.args[0].Words, c.args[1].Words
	require(p != nil, "a dispatch with no pipeline")
	require(slices.Min(grid[:]) > 0 && slices.Max(grid[:]) < 1<<32, "the grid %v", grid)
	require(threads[0] > 0 && threads[0] <= uintptr(p.threads) && threads[1] == 1 && threads[2] == 1,
		"threadgroups of %v for %s, which takes up to %d along x", threads, p.Name, p.threads)
	var arguments [][]byte
	for _, b := range p.Buffers {
		a := e.arguments[b.Index]
		require(a.data != nil, "%s: %s is unbound", p.Name, b.Name)
		require(b.Space != mslsim.Device || a.readOnly == "", "%s: %s may write to %s", p.Name, b.Name, a.readOnly)
		require(b.Space != mslsim.Constant || a.offset%256 == 0, "%s: the unaligned offset %d of constant %s", p.Name, a.offset, b.Name)
		arguments = append(arguments, make([][]byte, max(b.Index+1-len(arguments), 0))...)
		arguments[b.Index] = a.data
	}
	clear(e.arguments[:])
	m := c.Metal
	e.add(func() error {
		if m.counts.Dispatches++; m.skipped.matches(p.Name) {
			return nil
		}
		if err := p.Run([3]int{int(grid[0]), int(grid[1]), int(grid[2])}, int(threads[0]), arguments); err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		return nil
	})
}

// part returns the bytes that a blit reads or writes.
func (e *encoder) part(c call, id bridge.ID, offset, size int, written bool) []byte {
	b := e.buffer(c, id)
	require(offset >= 0 && size > 0 && size <= len(b.data)-offset, "a blit of %d bytes at %d in a buffer of %d", size, offset, len(b.data))
	require((offset|size)%4 == 0, "an unaligned blit of %d bytes at %d", size, offset)
	require(!written || !b.mapped, "a blit that would write to mapped memory")
	return b.data[offset:][:size]
}

var blitMethods = map[string]method{
	"endEncoding": endEncoding,
	"fillBuffer:range:value:": encoding("v@RC", func(c call, e *encoder) {
		to, value := e.part(c, c.args[0].ID(), int(c.args[1].Words[0]), int(c.args[1].Words[1]), true), byte(c.int(2))
		e.add(func() error {
			for i := range to {
				to[i] = value
			}
			c.counts.Filled += len(to)
			return nil
		})
	}),
	"copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:": encoding("v@q@qq", func(c call, e *encoder) {
		from, to := e.part(c, c.args[0].ID(), c.int(1), c.int(4), false), e.part(c, c.args[2].ID(), c.int(3), c.int(4), true)
		require(c.args[0].ID() != c.args[2].ID() || max(c.int(1), c.int(3)) >= min(c.int(1), c.int(3))+c.int(4), "a copy onto itself")
		e.add(func() error {
			c.counts.Blitted += copy(to, from)
			return nil
		})
	}),
}
