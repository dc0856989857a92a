package gpu

import (
	"cmp"
	"slices"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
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
		d.device.mu.Lock()
		defer d.device.mu.Unlock()
		d.sweep()
		k, err := d.emit(e)
		if err != nil {
			return err
		}
		return d.check(k)
	}
	d.table = dispatch.ForGPU(d.Box(), d.target, d.entries, hash, check)
	need := func(t *dispatch.Tunable) {
		if !slices.Contains(d.tunables, t) {
			d.tunables = append(d.tunables, t)
		}
	}
	for _, e := range d.usable(d.target, d.entries) {
		if e.Races == 0 {
			t := d.table.Add(e, abi.Any)
			t.Tokens = d.expertTokens(e.Kernel)
			need(t)
		}
	}
	for l, tokens := range d.eachLaunch(bindingLimit(d.driver.Info())) {
		need(d.tunable(l, tokens))
	}
	d.table.Needs = func(key dispatch.Key) bool {
		return slices.ContainsFunc(d.tunables, func(t *dispatch.Tunable) bool { return t.Key == key })
	}
}

func (d *gpu) Tables() []*dispatch.Table { return []*dispatch.Table{d.table.Table} }

func (d *gpu) Dispatches(t *dispatch.Tunable) int {
	steps, _ := d.steps(t) // which Repeat reports
	return len(steps)
}

// Repeat leaves the model as it was if a candidate fails. If the device is lost, the next pass says so.
func (d *gpu) Repeat(t *dispatch.Tunable, n int) (dispatch.Cost, error) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	steps, err := d.steps(t)
	var costs dispatch.Costs
	if err = cmp.Or(d.err, err); err == nil {
		err = hal.RunOnce(d.driver, steps[:min(n, len(steps))], &costs)
	}
	return costs.Total(), err
}

func (d *gpu) Shorten(layers int) { d.layers = layers }

func (d *gpu) Profile(on bool) (costs dispatch.Costs) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	if d.costs != nil {
		costs = *d.costs
	}
	if on != (d.costs != nil) {
		d.keepPasses(0)
	}
	d.costs = nil
	if on {
		d.costs = new(dispatch.Costs)
	}
	return costs
}

func (d *gpu) Weights() []byte { return nil }
