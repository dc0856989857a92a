package gpu

import (
	"cmp"
	"errors"
	"slices"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime/internal/graph"
)

// slotsUsed leaves out many rows of logits, which few callers ask for.
func (d *gpu) slotsUsed() (all []dispatch.Key) {
	for class := abi.One; class <= dispatch.ClassOf(min(d.Tokens, d.Context)); class <<= 1 {
		for _, op := range d.graph.Ops {
			for _, m := range op.Matrices {
				s := d.slot(m.Format.Name, class)
				if op.Kind == graph.Project && (class != abi.Many || !d.graph.Shapes[op.In[0]].Selected) && !slices.Contains(all, s) {
					all = append(all, s)
				}
			}
		}
	}
	return all
}

func (d *gpu) candidates(s dispatch.Key) []catalogue.Entry {
	return slices.DeleteFunc(slices.Clone(d.entries), func(e catalogue.Entry) bool {
		return e.Kernel.Name != s.Kernel || e.Kernel.Format != s.Format || (e.Races|e.Default)&s.Class == 0
	})
}

// Tunables leaves out a variant that cannot be emitted for this device.
func (d *gpu) Tunables() (all []dispatch.Tunable) {
	for _, s := range d.slotsUsed() {
		c := dispatch.Tunable{Key: s, Box: d.Box(), Check: func(v abi.Variant) error { return d.check(d.kernels[v.Name]) }}
		holder, _ := d.holder(s) // Open has found it
		for _, e := range d.candidates(s) {
			k, err := d.emit(e)
			if err != nil {
				continue
			}
			if c.Candidates = append(c.Candidates, k.Variant); e.Default&s.Class != 0 {
				c.Default = k.Variant
			}
			if e.Name() == holder.Name() {
				c.Selected = k.Variant
			}
		}
		all = append(all, c)
	}
	return all
}

// Crown checks a variant before it takes it, as Open does the defaults.
func (d *gpu) Select(s dispatch.Key, variant string) error {
	for _, e := range d.candidates(s) {
		if e.Name() != variant {
			continue
		}
		k, err := d.emit(e)
		if err == nil {
			err = d.check(k)
		}
		if err == nil {
			d.crowns[s] = e
			d.forgetPasses()
		}
		return err
	}
	return errors.New(variant + " is not one of its variants here")
}

// stepsOf returns the last batch's steps that use the slot.
func (d *gpu) stepsOf(s dispatch.Key) []hal.Step {
	steps, err := d.steps()
	d.err = cmp.Or(d.err, err)
	return slices.DeleteFunc(steps, func(step hal.Step) bool {
		k := step.Kernel
		if k == nil || k.Kernel != s.Kernel || k.Format != s.Format {
			return true
		}
		tokens := slices.IndexFunc(k.Program.Params, func(p ir.Param) bool { return p.Name == "tokens" })
		return dispatch.ClassOf(int(step.Params[tokens])) != s.Class
	})
}

func (d *gpu) Dispatches(s dispatch.Key) int { return len(d.stepsOf(s)) }

func (d *gpu) Repeat(s dispatch.Key, n int) (dispatch.Cost, error) {
	steps := d.stepsOf(s)
	var costs dispatch.Costs
	if d.err == nil {
		d.err = hal.RunOnce(d.driver, steps[:min(n, len(steps))], &costs)
	}
	return costs.Total(), d.err
}

func (d *gpu) Knobs() []dispatch.Knob { return nil }

// Shorten does nothing, as a GPU's whole pass is short enough.
func (d *gpu) Shorten(int) {}

func (d *gpu) Profile(on bool) (costs dispatch.Costs) {
	if d.costs != nil {
		costs = *d.costs
	}
	if on != (d.costs != nil) {
		d.forgetPasses()
	}
	if d.costs = nil; on {
		d.costs = new(dispatch.Costs)
	}
	return costs
}

func (d *gpu) Weights() []byte { return nil }
