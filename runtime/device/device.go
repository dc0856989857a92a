// Package device opens a CPU or a GPU, to run your own kernels on or for several models to share.
//
// To run a kernel, compile its description with [Device.Compile], make its buffers with [Upload] and [Alloc], call
// [Kernel.Run], and download the results. The same program works on every device.
//
// A model that is opened without one has a device of its own. Models on one device use one team of threads or one driver,
// on which their work takes turns, and each must fit in the memory that the others leave. On the CPU that counts their
// weights, since a KV cache there takes memory only as it fills.
package device

import (
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/internal/exec"
)

// Device is the hardware that runtime.Options.On names. It is safe for concurrent use.
type Device exec.Device

// Open takes the names that --device does: "auto", "cpu", "cuda", "metal" or "vulkan", or GPUs by index, as in "cuda1" or
// "cuda0,cuda1". An empty one means $CROWN_DEVICE, or else "auto", under which each model goes to the GPU if one can take it,
// unless that is integrated and slower, and otherwise to the CPU.
// Kernels and buffers all go to one GPU, the first of a list, if there is one that can be used.
func Open(name string) (*Device, error) {
	parsed, err := settings.Device.Parse(name)
	if name == "" {
		parsed, err = settings.Device.Value()
	}
	if err != nil {
		return nil, err
	}
	d, err := exec.Open(parsed)
	if err == nil && parsed != "auto" && parsed != "cpu" {
		_, err = d.GPU()
	}
	if err != nil {
		return nil, err
	}
	return (*Device)(d), nil
}

// Close frees the threads and the driver, at once or else when the last model, kernel and buffer on the device is closed.
// A second call does nothing.
func (d *Device) Close() error { return (*exec.Device)(d).Close() }
