package metal

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
)

// Metal's limits on a kernel's arguments.
const (
	maxArguments = 31
	maxSetBytes  = 4 << 10
)

// A binding is aligned to the largest type that a kernel can load, and macOS asks that a blit be whole words.
var limits = hal.Limits{
	MaxGroups: [3]int{math.MaxInt32, math.MaxInt32, math.MaxInt32}, BindingBytes: math.MaxInt, BindingUnit: 16, TransferUnit: 4,
}

// A command is a step with its ranges as the two arrays that one message binds. Range i is bound at [[buffer(i)]], and
// the parameters as one struct at the next index.
type command struct {
	hal.Step
	pipeline id // nil for a blit
	buffers  []id
	offsets  []uintptr
}

// A recording is commands that have been checked. A command buffer runs only once, so each run encodes them afresh.
type recording struct {
	driver   *driver
	commands []command
	timed    bool
	times    []time.Duration
}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	defer d.objc.enter().leave()
	if err := limits.Check(d, steps); err != nil {
		return nil, err
	}
	r := &recording{driver: d, timed: timed}
	for _, s := range steps {
		s.Ranges, s.Params = slices.Clone(s.Ranges), slices.Clone(s.Params)
		c := command{Step: s}
		for _, part := range s.Ranges {
			c.buffers, c.offsets = append(c.buffers, part.Buffer.(*buffer).id), append(c.offsets, uintptr(part.Offset))
		}
		if s.Kernel != nil {
			err := checkArguments(s)
			if err == nil {
				c.pipeline, err = d.pipeline(s.Kernel)
			}
			if err != nil {
				return nil, fmt.Errorf("variant %s: %w", s.Kernel.Name, err)
			}
		}
		r.commands = append(r.commands, c)
	}
	return r, nil
}

// checkArguments stands in for Metal, which would run a kernel on whatever an earlier one had bound.
func checkArguments(s hal.Step) error {
	buffers, params := 0, len(s.Kernel.Program.Params)
	for _, b := range s.Kernel.Program.Buffers {
		if b.Access != ir.Scratch {
			buffers++
		}
		if b.Access == ir.Output && b.Slot < len(s.Ranges) && s.Ranges[b.Slot].Buffer.(*buffer).ReadOnly {
			return fmt.Errorf("it writes %s, which is mapped memory", b.Name)
		}
	}
	switch {
	case len(s.Ranges) != buffers || len(s.Params) != params:
		return fmt.Errorf("it takes %d buffers and %d parameters, not %d and %d", buffers, params, len(s.Ranges), len(s.Params))
	case buffers+min(params, 1) > maxArguments:
		return fmt.Errorf("it has more than %d arguments", maxArguments)
	case 4*params > maxSetBytes:
		return fmt.Errorf("its %d parameters take more than %d bytes", params, maxSetBytes)
	}
	return nil
}

func (r *recording) Times() ([]time.Duration, error) {
	if len(r.times) != len(r.commands) {
		return nil, errors.New("the recording has had no timed run")
	}
	return slices.Clone(r.times), nil
}

// Close has nothing to free.
func (*recording) Close() {}
