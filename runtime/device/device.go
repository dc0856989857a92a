// Package device opens a CPU or a GPU for several models to share.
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

// Open takes the names that --device does: "auto", "cpu", "cuda", "metal" or "vulkan". An empty one means $CROWN_DEVICE, or
// else "auto", under which each model goes to the GPU if one can take it, and otherwise to the CPU.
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

// Close frees the threads and the driver, at once or else when the last model on the device is closed.
// A second call does nothing.
func (d *Device) Close() error { return (*exec.Device)(d).Close() }
