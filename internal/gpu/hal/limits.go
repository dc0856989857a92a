package hal

import (
	"errors"
	"fmt"
)

// Allocation is the part of a [Buffer] that is the same under every API. Each driver's buffers embed one.
type Allocation struct {
	Owner    Driver // nil once it is closed
	Size     int
	Host     []byte // the host's view, if it has one; leave it alone while steps run
	ReadOnly bool   // it is the caller's own memory, whose pages may not be writable
}

// Bytes is the host's view, if it has one.
func (a *Allocation) Bytes() []byte { return a.Host }

func (a *Allocation) allocation() *Allocation { return a }

// Limits is what an API allows of a step. A real driver may answer a step beyond them by ending the process.
type Limits struct {
	MinGroups    int    // along each axis of a grid
	MaxGroups    [3]int // along x, y and z
	BindingBytes int    // the most in a kernel's range
	BindingUnit  int    // the offset of a kernel's range is a multiple of this
	TransferUnit int    // the offset and the size of a fill or a copy are multiples of this
}

// Check returns an error unless there are steps, and all are within the limits and within the driver's open buffers.
func (l Limits) Check(driver Driver, steps []Step) error {
	if len(steps) == 0 {
		return errors.New("there are no steps to record")
	}
	for i, s := range steps {
		if err := l.checkStep(driver, s); err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
	}
	return nil
}

func (l Limits) checkStep(driver Driver, s Step) error {
	for i, r := range s.Ranges {
		if err := l.checkRange(driver, r, s.Kernel != nil); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	if s.Kernel == nil {
		return checkTransfer(s)
	}
	for i, n := range s.Grid {
		if n < l.MinGroups || n > l.MaxGroups[i] {
			return fmt.Errorf("it has %d workgroups along %c, but the device allows %d to %d", n, "xyz"[i], l.MinGroups, l.MaxGroups[i])
		}
	}
	return nil
}

type allocated interface{ allocation() *Allocation }

func (l Limits) checkRange(driver Driver, r Range, bound bool) error {
	switch b, ok := r.Buffer.(allocated); {
	case !ok || b.allocation().Owner != driver:
		return errors.New("it is not an open buffer of this device")
	case r.Offset < 0 || r.Size < 1 || r.Size > b.allocation().Size-r.Offset:
		return fmt.Errorf("%d bytes at %d are not within its %d", r.Size, r.Offset, b.allocation().Size)
	case !bound && (r.Offset|r.Size)%l.TransferUnit != 0:
		return fmt.Errorf("%d bytes at %d are not whole words", r.Size, r.Offset)
	case bound && r.Offset%l.BindingUnit != 0:
		return fmt.Errorf("its offset %d is not a multiple of %d", r.Offset, l.BindingUnit)
	case bound && r.Size > l.BindingBytes:
		return fmt.Errorf("it has %d bytes, but the device binds at most %d", r.Size, l.BindingBytes)
	}
	return nil
}

func checkTransfer(s Step) error {
	n := len(s.Ranges)
	if n != 1 && n != 2 || s.Grid != [3]int{} {
		return fmt.Errorf("a fill or a copy cannot have %d buffers and the grid %v", n, s.Grid)
	}
	switch from, to := s.Ranges[0], s.Ranges[n-1]; {
	case to.Buffer.(allocated).allocation().ReadOnly:
		return errors.New("it writes to mapped memory")
	case from.Size != to.Size:
		return fmt.Errorf("it copies %d bytes into %d", from.Size, to.Size)
	case n == 2 && (access{from, false}).conflicts(access{to, true}):
		return fmt.Errorf("the %d bytes at %d overlap their copy at %d", from.Size, from.Offset, to.Offset)
	}
	return nil
}
