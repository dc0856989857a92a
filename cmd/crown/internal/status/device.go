package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

// Here is this box, under some options.
type Here struct {
	options runtime.Options
	devices []*device         // the CPU first
	absent  map[string]string // why an API has no device
}

// A device is what a loaded model would offer the tuner, for every format at once.
type device struct {
	box   sidecar.Box
	note  string              // if it is not where a model runs
	slots map[string][]string // the candidates
	knobs map[string][]int    // the values that are raced

	variant func(name string) (abi.Variant, bool)
	check   func(name string) error // if the runtime checks a crown before it takes it
	driver  hal.Driver              // once a check has needed it
}

// Look finds the CPU, and the GPUs that the options' device allows. Only one that is asked for by name must be there.
func Look(o runtime.Options) (*Here, error) {
	sets, err := isa.UpTo(o.ISA)
	if err != nil {
		return nil, err
	}
	h := &Here{options: o, devices: []*device{cpuDevice(sets, o)}, absent: map[string]string{}}
	for _, api := range gpus.APIs {
		if o.Device != "auto" && o.Device != api.Name {
			continue
		}
		found, err := gpus.Choose(api.Name)
		switch {
		case err != nil && o.Device == api.Name:
			return nil, err
		case errors.Is(err, hal.ErrNoDevice):
			h.absent[api.Name] = fmt.Sprintf("this box has no %s device", api.Name)
		case err != nil:
			h.absent[api.Name] = err.Error()
		default:
			d, cpu := gpuDevice(found), h.devices[0]
			if o.Device == "auto" && (found.Target.Software || cpu.note != "") {
				d.note = "used only with --device " + api.Name
			} else {
				cpu.note = "used with --device cpu, and for the layers that do not fit the GPU"
			}
			h.devices = append(h.devices, d)
		}
	}
	return h, nil
}

// Close frees the GPUs that were opened to check a crown.
func (h *Here) Close() (err error) {
	for _, d := range h.devices {
		if d.driver != nil {
			err, d.driver = errors.Join(err, d.driver.Close()), nil
		}
	}
	return err
}

func (h *Here) device(kind string) *device {
	if i := slices.IndexFunc(h.devices, func(d *device) bool { return d.box.Device == kind }); i >= 0 {
		return h.devices[i]
	}
	return nil
}

var classes = []abi.Classes{abi.One, abi.Few, abi.Many}

func slotName(kernel, format string, class abi.Classes) string {
	return dispatch.Key{Kernel: strings.TrimSuffix(kernel, "Unpacked"), Format: format, Class: class}.String()
}

func cpuDevice(sets []string, o runtime.Options) *device {
	d, all := &device{box: isa.Box(sets), slots: map[string][]string{}, knobs: cpuKnobs(o)}, kernelsgen.Variants()
	d.variant = func(name string) (abi.Variant, bool) {
		i := slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == name })
		return all[max(i, 0)], i >= 0
	}
	native := map[string]bool{} // the slots whose default is assembly, against which portable Go does not race
	for _, set := range slices.Backward(sets) {
		for _, v := range all {
			for _, class := range classes {
				slot := slotName(v.Kernel, v.Format, class)
				if v.ISA != set || v.Races&class == 0 || set == "portable" && native[slot] {
					continue
				}
				d.slots[slot], native[slot] = append(d.slots[slot], v.Name), native[slot] || set != "portable" && v.Default&class != 0
			}
		}
	}
	return d
}

var microBatches = []int{settings.UsualMicroBatch / 4, settings.UsualMicroBatch / 2, settings.UsualMicroBatch}

func cpuKnobs(o runtime.Options) map[string][]int {
	physical, logical := cores.Physical(), cores.Logical()
	workers := logical
	if o.BatchThreads != 0 {
		workers = max(physical, o.BatchThreads)
	}
	threads := func(values ...int) []int {
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(values))), func(n int) bool { return n == 0 })
	}
	return map[string][]int{
		"chunk-bytes/one":  {256 << 10, 1 << 20, 2 << 20},
		"chunk-bytes/many": {64 << 10, 128 << 10, 256 << 10, 512 << 10},
		"threads/one":      threads(physical, physical*3/4, physical/2, physical/4, workers),
		"threads/many":     threads(logical, logical*3/4, logical/2),
		"micro-batch":      microBatches,
	}
}

// gpuDevice emits a variant only when it is asked for.
func gpuDevice(c hal.Candidate) *device {
	d, entries := &device{box: c.Box, slots: map[string][]string{}, knobs: map[string][]int{"micro-batch": microBatches}}, c.Target.Entries()
	for _, e := range entries {
		for _, class := range classes {
			if slot := slotName(e.Kernel.Name, e.Kernel.Format, class); (e.Races|e.Default)&class != 0 {
				d.slots[slot] = append(d.slots[slot], e.Name())
			}
		}
	}
	kernels := map[string]*hal.Kernel{}
	d.variant = func(name string) (abi.Variant, bool) {
		for _, e := range entries {
			if kernels[name] == nil && e.Name() == name {
				kernels[name], _ = hal.Emit(c.Target, e) // one that cannot be emitted is not among the device's
			}
		}
		if k := kernels[name]; k != nil {
			return k.Variant, true
		}
		return abi.Variant{}, false
	}
	d.check = func(name string) error {
		if d.driver == nil {
			driver, err := c.Open("")
			if err != nil {
				return err
			}
			d.driver = driver
		}
		return hal.CheckAtStart(d.driver, kernels[name])
	}
	return d
}
