package gpu

import (
	"cmp"
	"fmt"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

func (d *gpu) openTable() {
	hash := func(e catalogue.Entry) (string, error) {
		k, err := d.emit(e)
		if err != nil {
			return "", err
		}
		return k.Hash, nil
	}
	check := func(e catalogue.Entry) error {
		k, err := d.emit(e)
		if err != nil {
			return err
		}
		d.device.mu.Lock()
		defer d.device.mu.Unlock()
		return d.check(k)
	}
	d.table = dispatch.ForGPU(d.Box(), d.driver.Info().Target.Language, d.entries, hash, check)
	d.table.Needs = func(key dispatch.Key) bool { return d.Classes(key.Kernel, key.Format, graph.Project)&key.Class != 0 }
}

func (d *gpu) Tables() []*dispatch.Table { return []*dispatch.Table{d.table} }

// selectedFor returns the variant of a tunable kernel that serves so many tokens.
func (d *gpu) selectedFor(k *kernels.Kernel, tokens int) (catalogue.Entry, error) {
	t := d.table.Tunable(dispatch.Key{Kernel: k.Name, Format: k.Format, Class: dispatch.ClassOf(tokens)})
	if t == nil {
		return catalogue.Entry{}, fmt.Errorf("the device has no %s %s", k.Name, k.Format)
	}
	return d.entries[slices.Index(d.table.Variants, t.Selected)], nil
}

// stepsOf returns the last batch's steps that use the tunable.
func (d *gpu) stepsOf(t *dispatch.Tunable) []hal.Step {
	steps, err := d.steps()
	d.err = cmp.Or(d.err, err)
	return slices.DeleteFunc(steps, func(step hal.Step) bool {
		k := step.Kernel
		if k == nil || k.Kernel != t.Kernel || k.Format != t.Format {
			return true
		}
		tokens := slices.IndexFunc(k.Program.Params, func(p ir.Param) bool { return p.Name == "tokens" })
		return dispatch.ClassOf(int(step.Params[tokens])) != t.Class
	})
}

func (d *gpu) Dispatches(t *dispatch.Tunable) int { return len(d.stepsOf(t)) }

func (d *gpu) Repeat(t *dispatch.Tunable, n int) (dispatch.Cost, error) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	steps := d.stepsOf(t)
	var costs dispatch.Costs
	if d.err == nil {
		d.err = hal.RunOnce(d.driver, steps[:min(n, len(steps))], &costs)
	}
	return costs.Total(), d.err
}

// Shorten does nothing, as a GPU's whole pass is short enough.
func (d *gpu) Shorten(int) {}

func (d *gpu) Profile(on bool) (costs dispatch.Costs) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	if d.costs != nil {
		costs = *d.costs
	}
	if on != (d.costs != nil) {
		d.forgetPasses()
	}
	d.costs = nil
	if on {
		d.costs = new(dispatch.Costs)
	}
	return costs
}

func (d *gpu) Weights() []byte { return nil }
