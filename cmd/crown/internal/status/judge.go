package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/tune/sidecar"
)

var used = Verdict{State: Used}

func stale(cause, remedy, format string, args ...any) Verdict {
	return Verdict{Stale, cause, fmt.Sprintf(format, args...), remedy}
}

func setAside(format string, args ...any) Verdict {
	return Verdict{State: SetAside, Cause: "option", Reason: fmt.Sprintf(format, args...)}
}

func (h *Here) policy() Verdict {
	if h.options.Tune == "off" {
		return setAside("--tune is off")
	}
	return used
}

// retune is the usual way out.
func (d *device) retune() string {
	flags := ""
	if all := isa.Usable(); d.box.Device == "cpu" && len(d.box.Features) < len(all) {
		flags = " --isa " + d.box.Features[len(d.box.Features)-1]
	}
	if d.note != "" || d.box.Device != "cpu" {
		flags = " --device " + d.box.Device + flags
	}
	return "run `crown tune" + flags + "`"
}

// judgeResults says whether the runtime looks at one of a file's results at all.
func (h *Here) judgeResults(f *sidecar.File, i int) Verdict {
	box := f.Results[i].Box
	if slices.ContainsFunc(f.Results[:i], func(earlier sidecar.Results) bool { return earlier.Box.Equal(box) }) {
		return stale("repeated", "remove this one", "the file has this box twice, and only the first counts")
	}
	return h.judgeBox(box)
}

func (h *Here) judgeBox(box sidecar.Box) Verdict {
	d := h.device(box.Device)
	switch why, looked := h.absent[box.Device]; {
	case d == nil && looked:
		return stale("device", "see `crown doctor`", "%s", why)
	case d == nil && slices.ContainsFunc(gpus.APIs, func(api gpus.API) bool { return api.Name == box.Device }):
		return setAside("--device is %s", h.options.Device)
	case d == nil:
		return stale("device", "use the release that wrote it", "this release has no device named %s", box.Device)
	case box.Equal(d.box):
		return used
	case box.Model != d.box.Model:
		v := stale("processor", d.retune(), "raced on another processor: %s, and this is %s", box.Model, d.box.Model)
		if sets := d.judgeSets(box.Features...); box.Device == "cpu" && sets.Cause == "isa" {
			v.Reason += "; it had " + sets.Reason
		}
		return v
	case box.Driver != d.box.Driver:
		return stale("driver", d.retune(), "raced under another driver: %s, and this is %s", box.Driver, d.box.Driver)
	}
	if box.Device == "cpu" {
		if v := d.judgeSets(box.Features...); v.State != Used {
			v.Reason = "raced with " + v.Reason
			return v
		}
	}
	v := stale("features", d.retune(), "raced with other features: %s, and this has %s", list(box.Features), list(d.box.Features))
	if n := len(box.Features); box.Device == "cpu" && n > 0 && slices.Equal(box.Features, d.box.Features[:min(n, len(d.box.Features))]) {
		v.Remedy += ", or give --isa " + box.Features[n-1]
	}
	return v
}

func list(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return "(" + strings.Join(names, ", ") + ")"
}

// judgeSets says whether the CPU may use some instruction sets.
func (d *device) judgeSets(sets ...string) Verdict {
	without := func(have []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(sets), func(set string) bool { return slices.Contains(have, set) }), " and ")
	}
	if lacking := without(isa.Usable()); lacking != "" {
		return stale("isa", d.retune(), "%s, which this box lacks", lacking)
	}
	if above := without(d.box.Features); above != "" {
		return stale("ceiling", "raise --isa, or "+d.retune(), "%s, which --isa leaves out", above)
	}
	return used
}

// judgeCode says whether the device can run the very variant that a sidecar names.
func (d *device) judgeCode(name, hash string) Verdict {
	v, ok := d.variant(name)
	if !ok {
		return stale("gone", d.retune(), "this release has no variant %s for the device", name)
	}
	if sets := d.judgeSets(v.ISA); d.box.Device == "cpu" && sets.State != Used {
		sets.Reason = name + " needs " + sets.Reason
		return sets
	}
	if v.Hash != hash {
		return stale("changed", d.retune(), "the code of %s has changed: its hash was %s, and is %s", name, hash, v.Hash)
	}
	return used
}

func (d *device) judgeRefusal(name, hash string) Verdict {
	v := d.judgeCode(name, hash)
	v.Remedy = "" // it does no harm
	return v
}

func (h *Here) judgeCrown(d *device, slot string, c sidecar.Crown, refused bool) Verdict {
	for pin := range strings.SplitSeq(h.options.Pin, ",") {
		key, variant, _ := strings.Cut(strings.TrimSpace(pin), "=")
		if strings.HasPrefix(strings.ToLower(slot)+"/", strings.ToLower(key)+"/") && slices.Contains(d.slots[slot], variant) {
			return setAside("--pin gives the slot to %s", variant)
		}
	}
	v := d.judgeCrown(slot, c)
	if v.State == Used && refused && d.check == nil { // a CPU checks again only what it once refused
		all := kernelsgen.Variants()
		if err := verify.Variant(all[slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == c.Variant })], 2); err != nil {
			return stale("wrong", d.retune(), "it fails its check: %v", err)
		}
	}
	return v
}

func (d *device) judgeCrown(slot string, c sidecar.Crown) Verdict {
	if d.slots[slot] == nil {
		return stale("unknown", "remove it, or use the release that wrote it", "this release has no such slot on the device")
	}
	if v := d.judgeCode(c.Variant, c.Hash); v.State != Used {
		return v
	}
	if !slices.Contains(d.slots[slot], c.Variant) {
		return stale("unfit", d.retune(), "%s does not race for this slot here", c.Variant)
	}
	if d.check != nil {
		if err := d.check(c.Variant); err != nil {
			return stale("wrong", d.retune(), "it fails its check: %v", err)
		}
	}
	return used
}

func (h *Here) judgeKnob(d *device, name string, k sidecar.Knob) Verdict {
	switch o := h.options; {
	case o.Threads != 0 && (name == "threads/one" || name == "threads/many"):
		return setAside("--threads is %d", o.Threads)
	case o.BatchThreads != 0 && name == "threads/many":
		return setAside("--threads-batch is %d", o.BatchThreads)
	case o.MicroBatch != 0 && name == "micro-batch":
		return setAside("--ubatch-size or --batch-size makes it %d", o.MicroBatch)
	case o.Context != 0 && o.Context < settings.UsualMicroBatch && name == "micro-batch":
		return setAside("--ctx-size is under %d", settings.UsualMicroBatch)
	}
	return d.judgeKnob(name, k)
}

func (d *device) judgeKnob(name string, k sidecar.Knob) Verdict {
	switch values := d.knobs[name]; {
	case values == nil:
		return stale("unknown", "remove it, or use the release that wrote it", "this release has no such knob on the device")
	case k.CPUs != cores.Logical():
		return stale("cpus", d.retune(), "raced with another number of CPUs: %d, and this process may use %d", k.CPUs, cores.Logical())
	case !slices.Contains(values, k.Value):
		return stale("unfit", d.retune(), "%d is not among the values that race here, which are %v", k.Value, values)
	}
	return used
}
