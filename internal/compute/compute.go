// Package compute keeps a user's buffers on a CPU or a GPU, and compiles and runs the user's descriptions there.
//
// Package runtime/device gives its types their public names. Package tune converts those back, to reach the rest: a
// kernel's [Space], its programs, and a [Trial] to race them on.
package compute

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
)

// Owner keeps the hardware open while it has users, of which each buffer and each kernel is one.
type Owner interface {
	Retain() bool
	Release() error
}

// ErrClosed is the error of a device that has been closed.
var ErrClosed = errors.New("the device is closed")

// Device is safe for concurrent use, and so are its buffers and kernels.
type Device struct {
	backend backend
	owner   Owner

	mu     sync.Mutex // is held for every use of a buffer's memory or of a kernel's program
	writes uint64     // counts the changes to buffers
}

// A backend is what differs between a CPU and a GPU.
type backend interface {
	fmt.Stringer
	alloc(size int) (memory, error) // of zeros
	space(k *ir.Kernel, sizes map[string]int) (Space, error)
	compile(k *Kernel, s codegen.Schedule, trace func(pass string, k *ir.Kernel)) (*Program, error)
	run(k *Kernel, p *Program, c call, timed bool) (time.Duration, error) // of a call that is within its buffers
	release(p *Program)
}

// memory is a buffer's bytes. A copy starts at the first, and may end before the last.
type memory interface {
	write(data []byte) error
	read(data []byte) error
	view() ([]byte, error) // for the host to read, until they next change
	changed()              // by a kernel
	free()
}

// Space is the schedules that a search may try, as packages plan and gpuplan derive them.
type Space interface {
	Choose() (codegen.Schedule, error)
	Starts() []codegen.Schedule
	Neighbours(codegen.Schedule) []codegen.Schedule
	Check(codegen.Schedule) error
}

// GPU describes the device, if it is one.
func (d *Device) GPU() (hal.Info, bool) {
	if g, ok := d.backend.(gpu); ok {
		return g.Info(), true
	}
	return hal.Info{}, false
}
