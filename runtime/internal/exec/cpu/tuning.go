package cpu

import (
	"context"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
)

// openTable lists the variants that may run, and leaves the executor's own numbers to the tuner.
func (d *cpu) openTable() {
	d.table = dispatch.ForCPU(d.ISAs, len(d.team.workers))
	d.variants = &library{table: d.table, all: d.table.Runnable()}
	d.table.Needs = func(key dispatch.Key) bool {
		if key.Major() {
			return d.Classes(key.Kernel, key.Format)&key.Class != 0
		}
		return slices.ContainsFunc(d.variants.minor, func(t *dispatch.Tunable) bool { return t.Key == key })
	}
	if d.Overrides != nil {
		d.table.Adopt = func(v *abi.Variant) error { return d.Overrides.Replace(context.Background(), []*abi.Variant{v}) }
	}
	knobs := map[string]*int{"threads/one": &d.Threads, "threads/many": &d.BatchThreads}
	for name, value := range knobs {
		d.table.Bind(name, value, min(d.Tokens, d.Context))
	}
}

func (d *cpu) Tables() []*dispatch.Table { return []*dispatch.Table{d.table} }

func (p *projection) has(format string) bool {
	return slices.ContainsFunc(p.operands, func(o *operand) bool { return o.format == format })
}

// uses reports whether the dispatch used the tunable in the last pass.
func (d *cpu) uses(job phase, t *dispatch.Tunable) bool {
	switch job := job.(type) {
	case *projection:
		tokens := d.batch.Rows(job.x.Domain)
		if t.Kernel == "Unpack" {
			return tokens > 0 && slices.ContainsFunc(job.products, func(m product) bool { return m.unpack == t && m.x.cover.whole.unpacked() })
		}
		return t.Kernel == "MatMul" && tokens > 0 && dispatch.ClassOf(tokens) == t.Class && job.has(t.Format)
	case *mixture:
		return t.Kernel == "MatMul" && d.uses(job.projection, t)
	case *layer:
		queries := job.group * min(len(d.batch.Tokens), kernels.MaxQueries/job.group)
		return t == job.merge || t == job.keyKernels.fit(queries) || t == job.valueKernels.fit(queries)
	case *chain:
		return d.batch.Rows(job.domain) > 0 && slices.Contains(job.kernels, t)
	case *recurrence:
		return t == job.kernel
	}
	return false
}

func (d *cpu) Dispatches(t *dispatch.Tunable) (n int) {
	for _, job := range d.dispatches {
		if d.uses(job, t) {
			n++
		}
	}
	return n
}

// Repeat works on whatever activations the last pass left in the buffers.
func (d *cpu) Repeat(t *dispatch.Tunable, n int) (total dispatch.Cost, _ error) {
	for _, job := range d.dispatches {
		if n == 0 || !d.uses(job, t) {
			continue
		}
		if p, ok := job.(*projection); ok { // the panels' layout follows the tile
			for _, o := range p.operands {
				o.plan(d.batch.Rows(p.x.Domain))
				for token := range o.tokens {
					o.fill(d.team.workers[0], token)
				}
			}
		}
		total, n = total.Plus(timed(job)), n-1
		if err := d.failure(); err != nil {
			return total, err
		}
	}
	return total, nil
}

func timed(job phase) dispatch.Cost {
	start := time.Now()
	job.run()
	c := dispatch.Cost{Calls: 1, Time: time.Since(start)}
	c.Name, c.Bytes, c.MACs = job.work()
	return c
}

// Shorten stops at the next layer's attention, so a pass has each of a layer's dispatches.
func (d *cpu) Shorten(layers int) {
	d.skipped = 0
	for i, seen := 0, 0; i < len(d.dispatches) && layers > 0 && d.skipped == 0; i++ {
		if _, ok := d.dispatches[i].(*layer); !ok {
			continue
		}
		seen++
		if seen > layers {
			d.skipped = len(d.dispatches) - i
		}
	}
}

func (d *cpu) Profile(on bool) (costs dispatch.Costs) {
	if d.costs != nil {
		costs = *d.costs
	}
	d.costs = nil
	if on {
		d.costs = new(dispatch.Costs)
	}
	return costs
}

func (d *cpu) Weights() []byte { return d.packed }
