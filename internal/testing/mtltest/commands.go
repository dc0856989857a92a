package mtltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/internal/gpu/metal/bridge"
)

// MTLCommandBufferStatus.
const (
	notEnqueued = 0
	committed   = 2
	completed   = 4
	failed      = 5
)

// commandSeconds is what the clock charges for any command.
const commandSeconds = 1.0 / 1024

type commandBuffer struct {
	memory   int // its GPU's
	status   int
	open     *encoder
	groups   [][]func() error // Commands in one group may overlap.
	failure  *failure
	from, to float64 // seconds
}

func (b *commandBuffer) free() {
	require(b.status != committed, "a command buffer that was committed and never waited for")
	require(b.open == nil, "an encoder released without endEncoding")
}

// barrier starts a group.
func (b *commandBuffer) barrier() { b.groups = append(b.groups, nil) }

func (c call) commandBuffer() *commandBuffer { return c.self.state.(*commandBuffer) }

var queueMethods = map[string]method{
	"commandBuffer": {"@", func(c call) any { return c.autoreleased("MTLCommandBuffer", &commandBuffer{memory: c.gpu().memory}) }},
}

var commandBufferMethods = map[string]method{
	"blitCommandEncoder": {"@", func(c call) any { return c.newEncoder("MTLBlitCommandEncoder") }},
	"computeCommandEncoderWithDispatchType:": {"@q", func(c call) any {
		const concurrent = 1
		require(c.int(0) == concurrent, "the dispatch type %d", c.int(0))
		return c.newEncoder("MTLComputeCommandEncoder")
	}},
	"commit": {"v", func(c call) any {
		b := c.commandBuffer()
		require(b.open == nil, "commit with an open encoder")
		require(b.status == notEnqueued, "a command buffer committed twice")
		b.status = committed
		return nil
	}},
	"waitUntilCompleted": {"v", func(c call) any {
		require(c.commandBuffer().status != notEnqueued, "waiting for a command buffer that was not committed")
		if c.commandBuffer().status == committed {
			c.execute()
		}
		return nil
	}},
	"status": {"q", func(c call) any { return c.commandBuffer().status }},
	"error": {"@", func(c call) any {
		if f := c.commandBuffer().failure; f != nil {
			return c.autoreleased("NSError", f)
		}
		return nil
	}},
	"GPUStartTime": {"d", func(c call) any { return double(c.commandBuffer().from) }},
	"GPUEndTime":   {"d", func(c call) any { return double(c.commandBuffer().to) }},
}

func double(x float64) bridge.Value { return bridge.Word(bridge.Double, uintptr(math.Float64bits(x))) }

func (c call) execute() {
	b := c.commandBuffer()
	c.counts.CommandBuffers++
	fail := func(code Code) {
		b.status, b.failure = failed, &failure{"MTLCommandBufferErrorDomain", int(code), fmt.Sprintf("Execution was aborted.\n(code %d)", code)}
		if code == Interactivity {
			b.failure = &failure{"MTLCommandBufferErrorDomain", 1, "Impacting Interactivity (0000000e:kIOGPUCommandBufferCallbackErrorImpactingInteractivity)"}
		}
	}
	if c.commands.fails() {
		fail(c.code)
		return
	}
	if workingSet(c.self) > b.memory {
		fail(OutOfMemory)
		return
	}
	b.status, b.from = completed, float64(c.counts.CommandBuffers)
	b.to = b.from
	for _, group := range b.groups {
		for _, command := range slices.Backward(group) {
			if err := command(); err != nil {
				fail(PageFault)
				require(false, "%v", err)
			}
			b.to += commandSeconds
		}
	}
}

// workingSet adds up the buffers that a command buffer holds.
func workingSet(commands *object) (bytes int) {
	seen := map[*buffer]bool{}
	for _, o := range commands.holds {
		if b, ok := o.state.(*buffer); ok && !seen[b] {
			seen[b], bytes = true, bytes+len(b.data)
		}
	}
	return bytes
}
