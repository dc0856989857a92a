package cpu

import (
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
)

// openTable lists the variants that may run, and leaves the executor's own numbers to the tuner.
func (d *cpu) openTable() {
	d.table = dispatch.ForCPU(d.ISAs, len(d.team.workers))
	d.table.Needs = func(key dispatch.Key) bool { return d.Classes(key.Kernel, key.Format)&key.Class != 0 }
	d.variants = &library{all: d.table.Runnable()}
	knobs := map[string]*int{"chunk-bytes/one": &d.streamed, "chunk-bytes/many": &d.cached, "threads/one": &d.Threads, "threads/many": &d.BatchThreads}
	for name, value := range knobs {
		d.table.Bind(name, value, min(d.Tokens, d.Context))
	}
}

func (d *cpu) Tables() []*dispatch.Table { return []*dispatch.Table{d.table} }

func (p *projection) has(format string) bool {
	return slices.ContainsFunc(p.operands, func(o *operand) bool { return o.format == format })
}

// uses reports whether the dispatch used the tunable in the last pass.
func (d *cpu) uses(job phase, s dispatch.Key) bool {
	switch job := job.(type) {
	case *projection:
		tokens := d.batch.Rows(job.x.Domain)
		return s.Kernel == "MatMul" && tokens > 0 && dispatch.ClassOf(tokens) == s.Class && job.has(s.Format)
	case *mixture:
		return d.uses(job.projection, s)
	case *layer:
		return attends(s.Kernel) && dispatch.ClassOf(len(d.batch.Tokens)) == abi.Many
	}
	return false
}

func (d *cpu) Dispatches(t *dispatch.Tunable) (n int) {
	for _, job := range d.dispatches {
		if d.uses(job, t.Key) {
			n++
		}
	}
	return n
}

// Repeat works on whatever activations the last pass left in the buffers.
func (d *cpu) Repeat(t *dispatch.Tunable, n int) (total dispatch.Cost, _ error) {
	for _, job := range d.dispatches {
		if n == 0 || !d.uses(job, t.Key) {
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

// attends reports whether a kernel is one of attention's two.
func attends(kernel string) bool { return kernel == "Attend" || kernel == "AttendValues" }
