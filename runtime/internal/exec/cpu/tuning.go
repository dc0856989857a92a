package cpu

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
)

func (d *cpu) Tunables() (all []dispatch.Tunable) {
	for _, f := range d.families {
		for _, c := range f.tunables() {
			c.Box, c.Check = d.Box(), f.check
			c.Device = c.Box.Device
			all = append(all, c)
		}
	}
	all = slices.DeleteFunc(all, func(c dispatch.Tunable) bool { return !d.needs(c.Key) })
	slices.SortFunc(all, func(a, b dispatch.Tunable) int {
		return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.String(), b.String()))
	})
	return all
}

func (d *cpu) Select(s dispatch.Key, variant string) error {
	f := d.families[familyKey{s.Kernel, s.Format}]
	if f == nil {
		return errors.New("the model does not use that kernel")
	}
	return f.crown(s.Class, variant)
}

// needs reports whether a batch can use the slot. It leaves out many rows of logits, which few callers ask for.
func (d *cpu) needs(s dispatch.Key) bool {
	return s.Class <= dispatch.ClassOf(min(d.Tokens, d.Context)) && slices.ContainsFunc(d.dispatches, func(job phase) bool {
		p, ok := job.(*projection)
		if m, mixes := job.(*mixture); mixes {
			p, ok = m.projection, true
		}
		return attends(s.Kernel) || ok && p.has(s.Format) && (s.Class != abi.Many || !p.x.Selected)
	})
}

func (p *projection) has(format string) bool {
	return slices.ContainsFunc(p.operands, func(o *operand) bool { return o.format == format })
}

// uses reports whether the dispatch used the slot in the last pass.
func (d *cpu) uses(job phase, s dispatch.Key) bool {
	switch job := job.(type) {
	case *projection:
		tokens := d.batch.Rows(job.x.Shape)
		return s.Kernel == "MatMul" && tokens > 0 && dispatch.ClassOf(tokens) == s.Class && job.has(s.Format)
	case *mixture:
		return d.uses(job.projection, s)
	case *layer:
		return attends(s.Kernel) && dispatch.ClassOf(len(d.batch.Tokens)) == abi.Many
	}
	return false
}

func (d *cpu) Dispatches(s dispatch.Key) (n int) {
	for _, job := range d.dispatches {
		if d.uses(job, s) {
			n++
		}
	}
	return n
}

// Repeat works on whatever activations the last pass left in the buffers.
func (d *cpu) Repeat(s dispatch.Key, n int) (total dispatch.Cost, _ error) {
	for _, job := range d.dispatches {
		if n == 0 || !d.uses(job, s) {
			continue
		}
		if p, ok := job.(*projection); ok { // the panels' layout follows the tile
			for _, o := range p.operands {
				o.plan(d.batch.Rows(p.x.Shape))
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

func (d *cpu) Knobs() []dispatch.Knob {
	shares := func(n int) []int { return []int{n, n * 3 / 4, n / 2, n / 4} }
	around := func(n int) []int { return []int{n / 4, n / 2, n, 2 * n} }
	all := []dispatch.Knob{
		{Name: "chunk-bytes/one", Class: abi.One, Values: []int{streamedBytes / 8, streamedBytes / 2, streamedBytes}, Default: streamedBytes, Value: &d.streamed},
		{Name: "chunk-bytes/many", Class: abi.Many, Values: around(2 * cachedBytes), Default: cachedBytes, Value: &d.cached},
	}
	most := len(d.team.workers)
	if d.FreeThreads {
		values := append(shares(d.usualThreads), most)
		all = append(all, dispatch.Knob{Name: "threads/one", Class: abi.One, Values: values, Default: d.usualThreads, Value: &d.Threads})
	}
	if d.FreeBatchThreads {
		all = append(all, dispatch.Knob{Name: "threads/many", Class: abi.Many, Values: shares(most)[:3], Default: most, Value: &d.BatchThreads})
	}
	for i := range all {
		k := &all[i]
		k.Box, k.Values = d.Box(), slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(k.Values))), func(n int) bool { return n == 0 })
	}
	return slices.DeleteFunc(all, func(k dispatch.Knob) bool {
		return len(k.Values) < 2 || k.Class > dispatch.ClassOf(min(d.Tokens, d.Context))
	})
}

// Shorten stops at the next layer's attention, so a pass has each of a layer's dispatches.
func (d *cpu) Shorten(layers int) {
	d.skipped = 0
	for i, seen := 0, 0; i < len(d.dispatches) && layers > 0 && d.skipped == 0; i++ {
		if _, ok := d.dispatches[i].(*layer); !ok {
			continue
		}
		if seen++; seen > layers {
			d.skipped = len(d.dispatches) - i
		}
	}
}

func (d *cpu) Profile(on bool) (costs dispatch.Costs) {
	if d.costs != nil {
		costs = *d.costs
	}
	if d.costs = nil; on {
		d.costs = new(dispatch.Costs)
	}
	return costs
}

func (d *cpu) Weights() []byte { return d.packed }

// attends reports whether a kernel is one of attention's two.
func attends(kernel string) bool { return kernel == "Attend" || kernel == "Weigh" }
