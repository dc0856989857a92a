// Package cuda is the [hal.Driver] for NVIDIA's GPUs, from Turing on. It needs their driver, for CUDA 11.4 or later,
// and neither the toolkit nor cgo.
//
// Any goroutine may use a driver, and several may at once if each has its own buffers and recordings.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/tune/sidecar"
)

// An adapter is a GPU that has been found. It holds nothing that must be closed.
type adapter struct {
	info   hal.Info
	limits hal.Limits
	unfit  error

	api    *functions
	device device
}

// Candidates lists the devices, best first: the fit, those with memory of their own, the larger. Its error wraps
// [hal.ErrNoDevice] if there is none, but not if a driver is there and cannot start, which its user should hear of.
func Candidates() (found []hal.Candidate, err error) {
	api, newest, err := load()
	if err != nil {
		return nil, err
	}
	var count int32
	if err := api.DeviceGetCount(&count); err != nil || count < 1 {
		return nil, cmp.Or(err, fmt.Errorf("%w: the NVIDIA driver finds no GPU", hal.ErrNoDevice))
	}
	all := make([]adapter, count)
	for i := range all {
		all[i].api = api
		if err := all[i].describe(int32(i), newest); err != nil {
			return nil, fmt.Errorf("GPU %d: %w", i, err)
		}
	}
	rank := func(a adapter) int { return slices.Index([]bool{a.unfit != nil, !a.info.Discrete, true}, true) }
	slices.SortStableFunc(all, func(a, b adapter) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(b.info.Memory, a.info.Memory)) })
	for _, a := range all {
		found = append(found, hal.Candidate{Info: a.info, Unfit: a.unfit, Open: a.open})
	}
	return found, nil
}

func (a *adapter) describe(ordinal int32, newest version) error {
	if err := a.api.DeviceGet(&a.device, ordinal); err != nil {
		return err
	}
	var name [256]byte
	var memory size
	err := cmp.Or(a.api.DeviceGetName(&name[0], int32(len(name)-1), a.device), a.api.DeviceTotalMem(&memory, a.device))
	get := func(attribute deviceAttribute) int {
		var value int32
		err = cmp.Or(err, a.api.DeviceGetAttribute(&value, attribute, a.device))
		return int(value)
	}
	sm := 10*get(deviceAttributeComputeCapabilityMajor) + get(deviceAttributeComputeCapabilityMinor)
	a.info = hal.Info{
		Box:    sidecar.Box{Device: "cuda", Model: dylib.GoString(&name[0]), Driver: newest.String(), Features: []string{fmt.Sprint("sm_", sm)}},
		Target: catalogue.CUDA(sm), Memory: int(memory), Index: int(ordinal),
		BindingBytes: math.MaxInt32, // a kernel's offsets have 32 bits
	}
	a.limits = hal.Limits{
		MinGroups: 1, MaxGroups: [3]int{get(deviceAttributeMaxGridDimX), get(deviceAttributeMaxGridDimY), get(deviceAttributeMaxGridDimZ)},
		BindingBytes: math.MaxInt, BindingUnit: 1, TransferUnit: 1,
	}
	a.info.MaxGroups, a.info.Discrete = a.limits.MaxGroups, get(deviceAttributeIntegrated) == 0
	switch least := catalogue.LeastSM; {
	case sm < least:
		a.unfit = fmt.Errorf("its compute capability is %d.%d, and the kernels need %d.%d", sm/10, sm%10, least/10, least%10)
	case get(deviceAttributeComputeMode) == computeModeProhibited:
		a.unfit = errors.New("its compute mode is \"prohibited\", which `nvidia-smi -c DEFAULT` changes")
	}
	return err
}

// A driver is a stream in a GPU's primary context, which it shares with whatever else in the process uses CUDA.
type driver struct {
	adapter
	context context // 0 once it is closed
	stream  stream

	compiling sync.Mutex
	kernels   map[string]kernel // by the hash of their code
}

// open needs no cache folder, as NVIDIA's driver keeps compiled code on disk by itself.
func (a adapter) open(string) (hal.Driver, error) {
	d := &driver{adapter: a, kernels: map[string]kernel{}}
	if err := d.api.DevicePrimaryCtxRetain(&d.context, a.device); err != nil {
		return nil, err
	}
	if err := d.with(func() error { return d.api.StreamCreate(&d.stream, streamNonBlocking) }); err != nil {
		_ = d.api.DevicePrimaryCtxRelease(a.device)
		return nil, err
	}
	return d, nil
}

func (d *driver) Info() hal.Info { return d.info }

// Free has no answer for an integrated GPU, where CUDA counts the host's cache of files as taken.
func (d *driver) Free() int {
	var free, total size
	if !d.info.Discrete || d.with(func() error { return d.api.MemGetInfo(&free, &total) }) != nil {
		return math.MaxInt
	}
	return int(free)
}

// with makes calls in the device's context. A context is current on an OS thread, so the goroutine stays on one
// meanwhile. The thread is left as it was found, as its next user may have a context of its own there.
func (d *driver) with(calls func() error) error {
	if d.context == 0 {
		return errors.New("the device is closed")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.api.CtxPushCurrent(d.context); err != nil {
		return err
	}
	defer d.api.CtxPopCurrent(new(context)) //nolint:errcheck // The calls are made, and the next push does not depend on it.
	return calls()
}

// free is [driver.with] for calls that free something. They fail once the device is lost, which has been reported by
// then, and the context's release frees whatever is left.
func (d *driver) free(calls func() error) { _ = d.with(calls) }

func (d *driver) Close() error {
	if d.context != 0 {
		for _, k := range d.kernels {
			d.free(func() error { return d.api.ModuleUnload(k.module) })
		}
		d.free(func() error { return d.api.StreamDestroy(d.stream) })
		_ = d.api.DevicePrimaryCtxRelease(d.device)
		d.context = 0
	}
	return nil
}
