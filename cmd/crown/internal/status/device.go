package status

import (
	"cmp"
	"errors"
	"slices"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

// Here is this box, under some options.
type Here struct {
	Tables []*dispatch.Table // the CPU's first, and then one for each model of card, an API's main one first

	options dispatch.Options
	notes   map[string]string           // by device, for each on which a model would not run
	absent  map[string]dispatch.Verdict // by device, for each API that has no table
	drivers map[string]hal.Driver       // by name, once a check has needed them
}

// Look finds the CPU, and the GPUs that the options' device allows. Only one that is asked for by name must be there.
func Look(o runtime.Options) (*Here, error) {
	sets, err := isa.UpTo(o.ISA)
	if err != nil {
		return nil, err
	}
	cpu := dispatch.ForCPU(sets, max(cores.Physical(), cmp.Or(o.BatchThreads, cores.Logical())))
	h := &Here{
		Tables:  []*dispatch.Table{cpu},
		options: dispatch.Options{Tune: o.Tune, Pin: o.Pin, Threads: o.Threads, BatchThreads: o.BatchThreads, MicroBatch: o.MicroBatch, Context: o.Context},
		notes:   map[string]string{}, absent: map[string]dispatch.Verdict{}, drivers: map[string]hal.Driver{},
	}
	kind, _ := settings.SplitDevice(o.Device)
	for _, api := range gpus.APIs {
		if kind != "auto" && kind != api.Name {
			h.absent[api.Name] = dispatch.Overruled("--device is %s", o.Device)
			continue
		}
		cards, err := cardsOf(api, o.Device)
		switch {
		case err != nil && kind == api.Name:
			return nil, err
		case errors.Is(err, hal.ErrNoDevice):
			h.absent[api.Name] = stale("device", "this box has no "+api.Name+" device", "see `crown doctor`")
		case err != nil:
			h.absent[api.Name] = stale("device", err.Error(), "see `crown doctor`")
		case o.Device == "auto" && (cards[0].Target.Software || cpu.BesideGPU):
			h.notes[api.Name] = "used only with --device " + api.Name
		default:
			h.notes["cpu"], cpu.BesideGPU = "used with --device cpu, and for the layers that do not fit the GPU", true
		}
		for i, c := range cards {
			if slices.ContainsFunc(cards[:i], func(earlier hal.Candidate) bool { return earlier.Box.Equal(c.Box) }) {
				continue
			}
			t := h.gpuTable(c)
			if i > 0 || kind != o.Device {
				t.Named = c.Name()
			}
			h.Tables = append(h.Tables, t)
		}
	}
	return h, nil
}

// cardsOf lists an API's cards that a model may use, the main one first.
func cardsOf(api gpus.API, device string) ([]hal.Candidate, error) {
	if device == "auto" {
		device = api.Name
	}
	for cards, err := range gpus.Find(device) {
		if err != nil {
			return nil, err
		}
		return slices.Concat(cards.All[cards.Main:], cards.All[:cards.Main]), nil
	}
	return nil, hal.ErrNoDevice
}

// gpuTable opens the device only if a crown needs a check.
func (h *Here) gpuTable(c hal.Candidate) *dispatch.Table {
	emit := func(e gpu.Entry) (string, error) {
		shader, err := e.Emit(c.Target, nil)
		return shader.Hash, err
	}
	check := func(e gpu.Entry) error {
		k, err := hal.Emit(c.Target, e)
		if err != nil {
			return err
		}
		if h.drivers[c.Name()] == nil {
			driver, err := c.Open("")
			if err != nil {
				return err
			}
			h.drivers[c.Name()] = driver
		}
		return hal.CheckAtStart(h.drivers[c.Name()], k)
	}
	return dispatch.ForGPU(c.Box, c.Target, c.Target.Entries(), emit, check).Table
}

// Close frees the GPUs that were opened to check a crown.
func (h *Here) Close() (err error) {
	for _, driver := range h.drivers {
		err = errors.Join(err, driver.Close())
	}
	return err
}

// table returns the one that is most like a box of its API, if there is any.
func (h *Here) table(box sidecar.Box) *dispatch.Table {
	for _, like := range []func(*dispatch.Table) bool{
		func(t *dispatch.Table) bool { return t.Box.Equal(box) },
		func(t *dispatch.Table) bool { return t.Box.Device == box.Device && t.Box.Model == box.Model },
		func(t *dispatch.Table) bool { return t.Box.Device == box.Device },
	} {
		if i := slices.IndexFunc(h.Tables, like); i >= 0 {
			return h.Tables[i]
		}
	}
	return nil
}

func stale(cause, reason, remedy string) dispatch.Verdict {
	return dispatch.Verdict{State: dispatch.Stale, Cause: cause, Reason: reason, Remedy: remedy}
}

// judgeResults says whether one of a file's results is for one of these devices.
func (h *Here) judgeResults(f *sidecar.File, i int) dispatch.Verdict {
	box := f.Results[i].Box
	if slices.ContainsFunc(f.Results[:i], func(earlier sidecar.Results) bool { return earlier.Box.Equal(box) }) {
		return stale("repeated", "the file has this box twice, and only the first counts", "remove this one")
	}
	if t := h.table(box); t != nil {
		return t.JudgeBox(box)
	}
	return cmp.Or(h.absent[box.Device], stale("device", "this release has no device named "+box.Device, "use the release that wrote it"))
}
