package metal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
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

// firstCommit is how many commands the GPU gets to start on, while the host encodes the rest.
const firstCommit = 32

func (r *recording) Queue() error {
	if r.timed {
		return r.Run()
	}
	d := r.driver
	defer d.objc.enter().leave()
	n := min(firstCommit, len(r.commands))
	if err := d.commit(r.commands[:n]); err != nil || n == len(r.commands) {
		return err
	}
	return d.commit(r.commands[n:])
}

func (r *recording) Run() error {
	d := r.driver
	if !r.timed {
		if err := r.Queue(); err != nil {
			return err
		}
		defer d.objc.enter().leave()
		return d.finish(nil)
	}
	// Only a command buffer has times on every GPU. Each ends before the next starts, since they could overlap.
	r.times = r.times[:0]
	for i := range r.commands {
		if err := r.time(i); err != nil {
			return err
		}
	}
	return nil
}

func (r *recording) time(command int) error {
	d := r.driver
	defer d.objc.enter().leave()
	if err := d.commit(r.commands[command : command+1]); err != nil {
		return err
	}
	var took time.Duration
	err := d.finish(&took)
	if err == nil {
		r.times = append(r.times, took)
	}
	return err
}

// commit starts commands as one command buffer. If it cannot, it waits for the earlier ones.
func (d *driver) commit(commands []command) error {
	buffer, err := d.encoded(commands)
	if err != nil {
		return cmp.Or(d.finish(nil), err)
	}
	d.objc.do(buffer, "commit")
	d.committed = append(d.committed, d.objc.object(buffer, "retain"))
	return nil
}

func (d *driver) encoded(commands []command) (id, error) {
	if d.queue == 0 {
		return 0, errClosed
	}
	if slices.ContainsFunc(commands, command.stale) {
		return 0, errors.New("a buffer of the recording has been closed")
	}
	buffer := d.objc.object(d.queue, "commandBuffer")
	if buffer == 0 || !d.objc.encode(buffer, commands) {
		return 0, errors.New("the GPU accepts no more commands")
	}
	return buffer, nil
}

// finish waits for all that was committed, and returns the first failure. If took is not nil, it gets the last buffer's time.
func (d *driver) finish(took *time.Duration) (err error) {
	o := d.objc
	for _, buffer := range d.committed {
		o.do(buffer, "waitUntilCompleted")
		if o.integer(buffer, "status") != statusCompleted {
			err = cmp.Or(err, o.failure(o.object(buffer, "error")))
		} else if took != nil {
			*took = time.Duration(max(o.seconds(buffer, "GPUEndTime")-o.seconds(buffer, "GPUStartTime"), 0) * float64(time.Second))
		}
		o.release(&buffer)
	}
	d.committed = d.committed[:0]
	return err
}

func (o *objc) seconds(buffer id, name string) float64 {
	return math.Float64frombits(uint64(o.send(bridge.Double, buffer, name).Words[0]))
}

func (c command) stale() bool {
	return slices.ContainsFunc(c.Ranges, func(r hal.Range) bool { return r.Buffer.(*buffer).id == 0 })
}

func (o *objc) failure(e id) error {
	var cause error
	if e != 0 && o.text(e, "domain") == "MTLCommandBufferErrorDomain" {
		cause = causes[o.integer(e, "code")]
	}
	text := oneLine(o.describe(e))
	if strings.Contains(text, "kIOGPUCommandBufferCallbackErrorImpactingInteractivity") { // which has no code of its own
		cause = hal.ErrInterrupted
	}
	return fmt.Errorf("%w: %s", cmp.Or(cause, errors.New("the GPU failed")), text)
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
