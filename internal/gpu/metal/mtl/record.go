package mtl

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Metal's limits on a kernel's arguments.
const (
	maxArguments = 31
	maxSetBytes  = 4 << 10
)

// Command is one call of a kernel. Without a pipeline it zeroes its one range, or copies its first to its second.
type Command struct {
	Pipeline *Pipeline
	Ranges   []Range  // range i is bound at [[buffer(i)]]
	Params   []uint32 // one struct, at the next index
	Grid     [3]int   // threadgroups
	Threads  int      // in each, along x
	Wait     bool     // for all earlier commands to end
}

// A prepared command also has its ranges as the two arrays that one message binds.
type prepared struct {
	Command
	buffers []id
	offsets []uintptr
}

// Recording is commands that have been checked. A command buffer runs only once, so each run encodes them afresh.
// It holds nothing that must be closed.
type Recording struct {
	device   *Device
	commands []prepared
	timed    bool
	times    []time.Duration
}

// Record prepares commands to be run any number of times.
func (d *Device) Record(commands []Command, timed bool) (*Recording, error) {
	defer d.objc.enter().leave()
	r := &Recording{device: d, timed: timed}
	for i, c := range commands {
		if err := c.check(d); err != nil {
			return nil, fmt.Errorf("command %d: %w", i, err)
		}
		c.Ranges, c.Params = slices.Clone(c.Ranges), slices.Clone(c.Params)
		p := prepared{Command: c}
		for _, part := range c.Ranges {
			p.buffers, p.offsets = append(p.buffers, part.Buffer.id), append(p.offsets, uintptr(part.Offset))
		}
		r.commands = append(r.commands, p)
	}
	return r, nil
}

func (c *Command) check(d *Device) error {
	for i, r := range c.Ranges {
		if err := r.check(d, c.Pipeline != nil); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	switch p := c.Pipeline; {
	case p == nil:
		return checkBlit(c.Ranges)
	case p.device != d || p.id == 0:
		return errors.New("its pipeline is not an open one of this device")
	case c.Threads < 1 || c.Threads > p.MaxThreads:
		return fmt.Errorf("a threadgroup cannot have %d threads: its pipeline allows %d", c.Threads, p.MaxThreads)
	case slices.Min(c.Grid[:]) < 0:
		return fmt.Errorf("%v is not a grid", c.Grid)
	case len(c.Ranges)+min(len(c.Params), 1) > maxArguments:
		return fmt.Errorf("it has more than %d arguments", maxArguments)
	case 4*len(c.Params) > maxSetBytes:
		return fmt.Errorf("its %d parameters take more than %d bytes", len(c.Params), maxSetBytes)
	}
	return nil
}

func checkBlit(ranges []Range) error {
	if len(ranges) != 1 && len(ranges) != 2 {
		return fmt.Errorf("a fill or a copy cannot have %d buffers", len(ranges))
	}
	switch from, to := ranges[0], ranges[len(ranges)-1]; {
	case to.Buffer.ReadOnly:
		return errors.New("it writes to mapped memory")
	case from.Size != to.Size:
		return fmt.Errorf("it copies %d bytes to %d", from.Size, to.Size)
	case len(ranges) == 2 && from.Buffer == to.Buffer && max(from.Offset, to.Offset) < min(from.Offset, to.Offset)+to.Size:
		return errors.New("it copies a range onto itself")
	}
	return nil
}

// Times is how long each command of the last run took by the GPU's clock.
func (r *Recording) Times() ([]time.Duration, error) {
	if !r.timed || len(r.times) != len(r.commands) {
		return nil, errors.New("the recording has had no timed run")
	}
	return slices.Clone(r.times), nil
}
