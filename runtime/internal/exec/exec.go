// Package exec is the hardware that models share. Its packages cpu and gpu run a graph's plan on that.
package exec

import (
	"cmp"
	"errors"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
)

// Device is the CPU and the GPU that a name for --device stands for. A GPU needs the CPU too, for the layers that do not fit.
type Device struct {
	name string
	cpu  *cpu.Device

	mu    sync.Mutex
	gpu   *gpu.Device // once it has been asked for
	users int         // the models, kernels and buffers on it, and its opener

	compute func() (*compute.Device, error)
	closed  atomic.Bool
}

// Open returns a device whose only user is the caller.
func Open(name string) (*Device, error) {
	memory, err := memoryLimit()
	if err != nil {
		return nil, err
	}
	d := &Device{name: name, cpu: cpu.Open(memory), users: 1}
	d.compute = sync.OnceValues(d.openCompute)
	return d, nil
}

// memoryLimit is the setting, or else the machine's memory within a container's limit. It is 0 if that is not known.
func memoryLimit() (int, error) {
	mib, err := settings.Memory.Value()
	if mib > 0 || err != nil {
		return mib << 20, err
	}
	total, _ := memlimit.FromSystem()
	if quota, err := memlimit.FromCgroup(); err == nil && (quota < total || total == 0) {
		total = quota
	}
	return int(min(total, math.MaxInt)), nil
}

// Name is the name that the device was opened by.
func (d *Device) Name() string { return d.name }

// CPU returns the host's processors and memory.
func (d *Device) CPU() *cpu.Device { return d.cpu }

// GPU starts the GPU's driver when it is first needed.
func (d *Device) GPU() (*gpu.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gpu != nil {
		return d.gpu, nil
	}
	cacheDir, err := settings.Home.Value()
	if err == nil {
		cacheDir = filepath.Join(cacheDir, "pipelines")
	}
	driver, err := gpus.Open(d.name, cacheDir)
	if err != nil {
		return nil, err
	}
	d.gpu = gpu.Open(driver)
	return d.gpu, nil
}

// Compute returns where a user's kernels and buffers go. Under "auto" that is the GPU if one starts, and stays so.
func (d *Device) Compute() (_ *compute.Device, err error) {
	if d == nil || d.closed.Load() || !d.Retain() {
		return nil, compute.ErrClosed
	}
	defer func() { err = errors.Join(err, d.Release()) }()
	return d.compute()
}

func (d *Device) openCompute() (*compute.Device, error) {
	if d.name != "cpu" {
		g, err := d.GPU()
		if err == nil {
			return compute.OnGPU(g, d), nil
		}
		if d.name != "auto" {
			return nil, err
		}
	}
	threads, err := settings.Threads.Value()
	return compute.OnCPU(d.cpu, cmp.Or(threads, cores.Logical()), d), err
}

// Close ends the opener's use of the device.
func (d *Device) Close() error {
	if d.closed.Swap(true) {
		return nil
	}
	return d.Release()
}

// Retain adds a user. It reports false if the last one has left.
func (d *Device) Retain() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users > 0 {
		d.users++
	}
	return d.users > 0
}

// Release removes a user. The last one ends the threads and closes the driver.
func (d *Device) Release() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users--
	if d.users > 0 {
		return nil
	}
	d.cpu.Close()
	if d.gpu == nil {
		return nil
	}
	return d.gpu.Close()
}
