package device

import (
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime/internal/exec"
)

// Kernel is a description that has been compiled for a device. It is safe for concurrent use.
type Kernel compute.Kernel

// Compile makes a kernel that takes any size, with the schedule that the cost model finds best for the device. The name is
// an identifier. The caller must close the kernel.
//
// A GPU has no 64-bit types, and may add floats in another order than the description's. It spreads the outermost
// parallel loops over the whole device if they hold all that the kernel does. Several loops in a row, or a sum of one
// long vector, run in a single workgroup.
func (d *Device) Compile(name string, describe func(*ir.Builder)) (*Kernel, error) {
	on, err := (*exec.Device)(d).Compute()
	if err != nil {
		return nil, err
	}
	k, err := on.Compile(name, describe)
	return (*Kernel)(k), err
}

// Run calls the kernel, and returns when it has ended. The arguments are a *[Buffer] for each of the description's buffers
// and then a number for each of its parameters, both in the order of their declaration.
//
// A buffer that is too short, of another element or of another device is an error that names it, and nothing is run. So
// is an output that is also another argument. Indexes that the kernel reads from a buffer are checked on the host, which
// downloads them once each time that they have changed.
func (k *Kernel) Run(args ...any) error { return (*compute.Kernel)(k).Run(args...) }

// String names the kernel, the hardware that it runs on and its schedule.
func (k *Kernel) String() string { return (*compute.Kernel)(k).String() }

// Close frees the kernel's code. A second call does nothing.
func (k *Kernel) Close() error { return (*compute.Kernel)(k).Close() }
