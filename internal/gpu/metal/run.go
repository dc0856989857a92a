package metal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/bridge"
)

const (
	dispatchConcurrent = 1 // MTLDispatchTypeConcurrent
	barrierBuffers     = 1 // MTLBarrierScopeBuffers
	statusCompleted    = 4 // MTLCommandBufferStatusCompleted
)

// causes has the codes of MTLCommandBufferError that compute work can meet.
var causes = map[int]error{
	1:  errors.New("the GPU's driver failed"),
	2:  errors.New("the GPU took too long, and macOS stopped it"),
	3:  errors.New("a kernel touched memory outside its buffers"),
	4:  errors.New("macOS has barred this process from the GPU, after too many faults"),
	7:  errors.New("this process may not use the GPU"),
	8:  fmt.Errorf("%w: the GPU is out of memory", hal.ErrOutOfMemory), // Metal overcommits, so a run may be the first to say
	9:  errors.New("a buffer was freed while in use"),
	11: errors.New("the GPU has been removed"),
	12: errors.New("a kernel overflowed its stack"),
}

func (r *recording) Run() error {
	if !r.timed {
		_, err := r.driver.submit(r.commands, false)
		return err
	}
	// Only a command buffer has times on every GPU. Each ends before the next starts, since they could overlap.
	r.times = r.times[:0]
	for i := range r.commands {
		took, err := r.driver.submit(r.commands[i:i+1], true)
		if err != nil {
			return err
		}
		r.times = append(r.times, took)
	}
	return nil
}

// submit runs commands as one command buffer.
func (d *driver) submit(commands []command, timed bool) (time.Duration, error) {
	o := d.objc
	defer o.enter().leave()
	if d.queue == 0 {
		return 0, errClosed
	}
	if slices.ContainsFunc(commands, command.stale) {
		return 0, errors.New("a buffer of the recording has been closed")
	}
	buffer := o.object(d.queue, "commandBuffer")
	if buffer == 0 || !o.encode(buffer, commands) {
		return 0, errors.New("the GPU accepts no more commands")
	}
	o.do(buffer, "commit")
	o.do(buffer, "waitUntilCompleted")
	if o.integer(buffer, "status") != statusCompleted {
		return 0, o.failure(o.object(buffer, "error"))
	}
	if !timed {
		return 0, nil
	}
	seconds := func(name string) float64 {
		return math.Float64frombits(uint64(o.send(bridge.Double, buffer, name).Words[0]))
	}
	return time.Duration(max(seconds("GPUEndTime")-seconds("GPUStartTime"), 0) * float64(time.Second)), nil
}

func (c command) stale() bool {
	return slices.ContainsFunc(c.Ranges, func(r hal.Range) bool { return r.Buffer.(*buffer).id == 0 })
}

func (o *objc) failure(e id) error {
	var cause error
	if e != 0 && o.text(e, "domain") == "MTLCommandBufferErrorDomain" {
		cause = causes[o.integer(e, "code")]
	}
	return fmt.Errorf("%w: %s", cmp.Or(cause, errors.New("the GPU failed")), oneLine(o.describe(e)))
}

// encode gives each run of kernels one encoder, and each run of blits another. Metal itself orders two encoders that
// touch the same buffer. Within one, kernels wait at a barrier; blits have none, so one that waits starts an encoder.
func (o *objc) encode(buffer id, commands []command) bool {
	for len(commands) > 0 {
		n, kernels := 1, commands[0].Kernel != nil
		for n < len(commands) && (commands[n].Kernel != nil) == kernels && (kernels || !commands[n].Wait) {
			n++
		}
		var encoder id
		if kernels {
			encoder = o.object(buffer, "computeCommandEncoderWithDispatchType:", integer(dispatchConcurrent))
		} else {
			encoder = o.object(buffer, "blitCommandEncoder")
		}
		if encoder == 0 {
			return false
		}
		if kernels {
			o.dispatch(encoder, commands[:n])
		} else {
			o.blit(encoder, commands[:n])
		}
		o.do(encoder, "endEncoding")
		commands = commands[n:]
	}
	return true
}

func (o *objc) dispatch(encoder id, commands []command) {
	var current id
	for i := range commands {
		c := &commands[i]
		if c.Wait && current != 0 {
			o.do(encoder, "memoryBarrierWithScope:", integer(barrierBuffers))
		}
		if slices.Contains(c.Grid[:], 0) { // which Metal does not allow
			continue
		}
		if c.pipeline != current {
			current = c.pipeline
			o.do(encoder, "setComputePipelineState:", object(current))
		}
		if n := len(c.buffers); n > 0 {
			o.do(encoder, "setBuffers:offsets:withRange:", bridge.PointerTo(&c.buffers[0]), bridge.PointerTo(&c.offsets[0]), span(0, n))
		}
		if n := len(c.Params); n > 0 {
			o.do(encoder, "setBytes:length:atIndex:", bridge.PointerTo(&c.Params[0]), integer(4*n), integer(len(c.buffers)))
		}
		o.do(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", size(c.Grid), size([3]int{c.Kernel.Program.Lanes, 1, 1}))
	}
}

func (o *objc) blit(encoder id, commands []command) {
	for _, c := range commands {
		from, to := c.Ranges[0], c.Ranges[len(c.Ranges)-1]
		if len(c.Ranges) == 1 {
			o.do(encoder, "fillBuffer:range:value:", object(c.buffers[0]), span(to.Offset, to.Size), bridge.Word(bridge.Byte, 0))
			continue
		}
		o.do(encoder, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:",
			object(c.buffers[0]), integer(from.Offset), object(c.buffers[1]), integer(to.Offset), integer(to.Size))
	}
}
