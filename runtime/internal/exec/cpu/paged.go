package cpu

import (
	"runtime"
	"slices"

	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/pager"
)

// paging is what a mixture adds when its experts are streamed. It takes them in whatever order they arrive, which changes
// nothing, since each pair of token and slot has its own place in the result.
type paging struct {
	table   int
	guesses tensor     // of the next layer's choices, if it is the first of its layer and there is a next
	later   []*mixture // all that follow it
	tokens  []int      // for each expert
	experts []int
	arrived []pager.Expert // that are being multiplied
	longest int            // units to a call
	use     func([]pager.Expert)
	task    task
}

// page gives each mixture its table.
func (d *cpu) page() {
	var all []*mixture
	for _, job := range d.dispatches {
		if m, ok := job.(*mixture); ok {
			all = append(all, m)
		}
	}
	for i, m := range all {
		m.paging = &paging{table: i, later: all[i+1:], tokens: make([]int, m.op.Matrices[0].Experts), use: m.multiplyArrived, task: m.arrivedUnits}
		if len(m.op.In) > 2 {
			m.paging.guesses = d.tensors[m.op.In[2]]
		}
	}
}

// demand asks for the active experts. A layer has two mixtures with the same choices, so the first knows what the second
// will need, and has a guess for the two after that.
func (m *mixture) demand() {
	p, cache, b := m.paging, m.d.store, m.d.batch
	clear(p.tokens)
	p.experts = p.experts[:0]
	for i := range m.active {
		g := &m.active[i]
		p.tokens[g.expert], p.experts = len(g.pairs), append(p.experts, g.expert)
	}
	cache.Demand(p.table, p.tokens)
	if p.table%2 == 1 {
		return
	}
	cache.Expect(p.table+1, p.experts)
	if p.guesses.data == nil {
		return
	}
	next := p.later[1].x.Domain
	p.experts = p.experts[:0]
	for rank := range p.guesses.Width {
		for row := range b.Rows(next) {
			if next == graph.Selected && p.guesses.Domain == graph.Tokens {
				row = int(b.Selected[row])
			}
			p.experts = append(p.experts, int(reinterpret[int32](p.guesses.data)[row*p.guesses.stride+rank]))
		}
	}
	cache.Expect(p.table+2, p.experts)
	cache.Expect(p.table+3, p.experts)
}

func (m *mixture) multiplyArrived(experts []pager.Expert) {
	m.paging.arrived = experts
	m.d.do(job{len(experts) * m.units, m.paging.longest, m.paging.task})
}

func (m *mixture) arrivedUnits(w *worker, from, to int) {
	for from < to {
		e, unit := m.paging.arrived[from/m.units], from%m.units
		i, _ := slices.BinarySearchFunc(m.active, e.Number, func(g group, expert int) int { return g.expert - expert })
		part := slices.IndexFunc(m.products, func(p product) bool { return unit < p.last })
		from += m.multiplyGroup(w, &m.active[i], e.Part(part), unit, to-from)
	}
	runtime.Gosched() // the team may have all of Go's processors, and a reader needs one to begin its next read
}
