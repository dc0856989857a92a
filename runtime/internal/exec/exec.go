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
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
)

// Device is the CPU and the GPUs that a name for --device stands for. A GPU needs the CPU too, for the layers that do not fit.
type Device struct {
	name string
	cpu  *cpu.Device

	mu    sync.Mutex
	gpus  map[string]*gpu.Device // those that have been started, by name
	users int                    // the models, kernels and buffers on it, and its opener

	compute func() (*compute.Device, error)
	closed  atomic.Bool
}

// Open returns a device whose only user is the caller.
func Open(name string) (*Device, error) {
	memory, err := memoryLimit()
	if err != nil {
		return nil, err
	}
	d := &Device{name: name, cpu: cpu.Open(memory), gpus: map[string]*gpu.Device{}, users: 1}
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

// GPU returns the main card. Under "auto" that is the next API's if a vendor's own does not start.
func (d *Device) GPU() (*gpu.Device, error) { return gpus.First(d.name, d.Start) }

// Start returns one of the GPUs that the device's name stands for, and starts its driver when it is first needed.
func (d *Device) Start(c hal.Candidate) (*gpu.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if g := d.gpus[c.Name()]; g != nil {
		return g, nil
	}
	cacheDir, err := settings.Home.Value()
	if err == nil {
		cacheDir = filepath.Join(cacheDir, "pipelines")
	}
	driver, err := gpus.Start(c, cacheDir)
	if err != nil {
		return nil, err
	}
	d.gpus[c.Name()] = gpu.Open(driver)
	return d.gpus[c.Name()], nil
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

// Release removes a user. The last one ends the threads and closes the drivers.
func (d *Device) Release() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users--
	if d.users > 0 {
		return nil
	}
	d.cpu.Close()
	for _, g := range d.gpus {
		err = errors.Join(err, g.Close())
	}
	return err
}
