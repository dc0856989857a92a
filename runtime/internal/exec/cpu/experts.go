package cpu

import (
	"math"
	"slices"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/internal/graph"
)

// A mixture is a projection by each token's chosen experts. It groups the pairs of token and slot by expert, so that an
// expert's weights are read once for the batch, by the same tiles as any matrix's.
type mixture struct {
	*projection // of any one expert
	*groups
	choices        tensor
	fill, multiply task
	paging         *paging // if the experts are streamed
}

// groups is a batch's pairs by expert. All mixtures share it.
type groups struct {
	ends   []int   // of each expert's, in pairs
	pairs  []int32 // token × used + slot
	active []group
}

// A group is an expert that some tokens have chosen.
type group struct {
	expert   int
	pairs    []int32
	operands [2]operand // for the formats of gate and up
}

func (d *cpu) allocateGroups() *groups {
	e := d.Experts
	for i := 0; i < len(d.team.workers) && e.Count > 0; i++ {
		d.team.workers[i].products = allocate[float32](d, mmap.AllocSparse, maxTile*roundUp(e.Rows, unitRows))
	}
	return &groups{make([]int, e.Count), make([]int32, d.Tokens*e.Used), make([]group, 0, e.Count)}
}

func (d *cpu) newMixture(op graph.Op, input *feed, g *groups) *mixture {
	m := &mixture{projection: d.newProjection(op, input, nil), groups: g, choices: d.tensors[op.In[1]]}
	m.fill, m.multiply, m.name = m.quantize, m.multiplyUnits, "Experts' "+m.name
	return m
}

// sort counts each expert's pairs, and then deals them out in order.
func (m *mixture) sort(tokens int) {
	choicesOf := func(token int) []int32 {
		return reinterpret[int32](m.choices.data[token*m.choices.stride:][:m.choices.Width])
	}
	clear(m.ends)
	for token := range tokens {
		for _, expert := range choicesOf(token) {
			m.ends[expert]++
		}
	}
	m.active = m.active[:0]
	start := 0
	for expert, n := range m.ends {
		if n > 0 {
			m.active = append(m.active, group{expert: expert, pairs: m.pairs[start:][:n]})
		}
		m.ends[expert], start = start, start+n
	}
	for token := range tokens {
		for slot, expert := range choicesOf(token) {
			m.pairs[m.ends[expert]] = int32(token*m.choices.Width + slot)
			m.ends[expert]++
		}
	}
}

func (m *mixture) run() {
	d, tokens := m.d, m.d.batch.Rows(m.x.Domain)
	m.sort(tokens)
	if tokens == 0 {
		return
	}
	if m.paging != nil {
		m.demand()
	}
	rows := math.MaxInt // in the least of the groups' blocks
	for i, all := range m.operands {
		panels := all.panels
		for j := range m.active {
			o := &m.active[j].operands[i]
			*o = *all
			o.plan(len(m.active[j].pairs))
			o.panels, panels = panels, panels[o.cover.padded*o.blocks*o.record:]
			rows = min(rows, m.products[0].blockRows(&o.cover))
		}
	}
	if tokens == 1 { // which is less work than a job's own
		m.quantize(d.team.workers[0], 0, len(m.active))
	} else {
		d.do(job{len(m.active), 1, m.fill})
	}
	if longest := rows / unitRows; m.paging == nil {
		d.do(job{len(m.active) * m.units, longest, m.multiply})
	} else {
		m.paging.longest = longest
		d.store.err = d.store.Use(m.paging.use)
	}
}

func (m *mixture) quantize(w *worker, from, to int) {
	used, columns := m.choices.Width, m.products[0].Columns
	for j := from; j < to; j++ {
		g := &m.active[j]
		for token, pair := range g.pairs {
			row := at(m.x.data, int(pair)/used*m.x.stride+int(pair)%used*columns%m.x.Width) // x has one slot or all
			for i := range m.operands {
				g.operands[i].fillFrom(w, token, token+1, row, 0, g.operands[i].blocks)
			}
		}
	}
}

func (m *mixture) multiplyUnits(w *worker, from, to int) {
	for from < to {
		g, unit := &m.active[from/m.units], from%m.units
		p := m.productOf(unit)
		from += m.multiplyGroup(w, g, p.weights[g.expert*roundUp(p.Rows, unitRows)*p.rowBytes:], unit, to-from)
	}
}

// multiplyGroup does up to n units of one matrix, whose weights it is given, and returns how many.
func (m *mixture) multiplyGroup(w *worker, g *group, weights []byte, unit, n int) int {
	p := *m.productOf(unit)
	n = min(n, p.last-unit)
	p.weights, p.x, p.pairs = weights, &g.operands[slices.Index(m.operands, p.x)], g.pairs
	p.multiply(w, (unit-p.first)*unitRows, n*unitRows, 0, p.x.tokens)
	return n
}

func (m *mixture) productOf(unit int) *product {
	p := &m.products[0]
	for i := 1; unit >= p.last; i++ {
		p = &m.products[i]
	}
	return p
}

// scatter takes a tile's products, for some rows of the matrix, to their pairs' slots.
func (m *product) scatter(products []float32, pairs []int32, row, rows int) {
	used := m.out.Width / m.Rows
	for i, pair := range pairs {
		slot := m.out.data[int(pair)/used*m.out.stride+int(pair)%used*m.Rows:][:m.Rows]
		copy(slot[min(row, m.Rows):], products[i*rows:][:rows])
	}
}

// work counts only the weights of the experts that were really chosen.
func (m *mixture) work() (name string, bytes, macs int64) {
	name, _, macs = m.projection.work()
	return name, int64(len(m.active) * totalBytes(m.op.Matrices) / m.op.Matrices[0].Experts), macs
}
