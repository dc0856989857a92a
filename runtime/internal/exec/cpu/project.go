package cpu

import (
	"cmp"
	"strings"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// A projection multiplies several matrices with one input, and takes the results through their epilogues.
//
// A unit is some rows of each of a band's matrices. A worker takes as many as the schedule's block, and runs all tokens past
// them. When that makes too few units for the team, the tokens are cut into parts too, and then the units get fewer rows.
type projection struct {
	*feed
	d        *cpu
	op       graph.Op
	name     string
	x        tensor
	products []product
	units    int // of [unitRows] rows, in all of those
	bands    []*band
	rows     int // of all bands
	next     *feed
	task     task

	step  int // rows in a unit
	parts []part
}

// A part is the tokens [from, to).
type part struct{ index, from, to int }

type product struct {
	graph.Product
	weights     []byte
	rowBytes    int
	x           *operand
	out         tensor
	first, last int     // its units
	pairs       []int32 // that stand for the tokens, if it is an expert's

	unpack      *dispatch.Tunable // if the format has tiles that want that
	stagedBytes int               // of a row, once unpacked
}

func (d *cpu) newProjection(op graph.Op, input, next *feed) *projection {
	p := &projection{feed: input, d: d, op: op, x: d.tensors[op.In[0]], next: next}
	p.task = p.multiply
	var formats []string
	for i, panel := range op.Panels {
		formats = append(formats, panel.Format.Name)
		for _, m := range panel.Products {
			first := p.units
			p.units += ceilDiv(m.Rows, unitRows)
			p.products = append(p.products, product{
				Product: m, weights: d.weights[m.Matrix], rowBytes: m.RowBytes(), x: p.operands[i], out: d.tensors[m.Out], first: first, last: p.units,
				unpack: d.variants.tunable(kernels.Unpack(panel.Format)), stagedBytes: stagedRowBytes(m.Matrix),
			})
		}
	}
	for _, b := range op.Bands {
		p.addBand(b)
	}
	for _, o := range p.operands {
		if op.Kind == graph.Project && p.starves(len(d.team.workers), unitRows) {
			o.family.findNarrow()
		}
	}
	p.name = "MatMul " + strings.Join(formats, "+")
	return p
}

// How many bytes of weights are a block, unless the schedule says.
const (
	cachedBytes   = 128 << 10 // that several tiles will read
	stagedBytes   = 256 << 10 // likewise, once unpacked
	streamedBytes = 2 << 20   // that one tile will, which keeps a call well under a millisecond
)

// blockRows is how many rows a worker runs all of a cover's tiles past, before it goes on.
func (m *product) blockRows(c *cover) int {
	step := c.rowStep()
	rows := cmp.Or(c.whole.Block, cachedBytes) / m.rowBytes
	switch {
	case c.whole.unpacked():
		rows = cmp.Or(c.whole.Block, stagedBytes) / m.stagedBytes
	case c.padded <= c.whole.size:
		rows = streamedBytes / m.rowBytes
	}
	return max(rows/step, 1) * step
}

// starves reports whether units of so many rows are too few for many threads. Those wait for memory, so what a wide tile saves is
// worth less than the threads that it leaves idle.
func (p *projection) starves(threads, step int) bool {
	return threads > fewThreads && p.rows/step < 4*threads
}

func (p *projection) run() { p.d.do(p.plan()) }

func (p *projection) plan() job {
	tokens, threads := p.d.batch.Rows(p.x.Domain), p.d.threads
	if tokens == 0 {
		return job{}
	}
	leastStep, grain := 0, 1 // a part has whole tiles of every operand
	for _, o := range p.operands {
		narrow, wide := o.family.narrow, o.cover.rowStep()
		if tokens == 1 && narrow.Variant != nil && wide > quant.PanelRows && p.starves(threads, wide) && !p.d.table.Failed(narrow.Variant) {
			o.cover = cover{whole: narrow, rest: narrow, wholeTokens: 1, padded: 1}
		}
		leastStep, grain = max(leastStep, o.cover.rowStep()), lcm(grain, o.cover.whole.size)
	}
	const unitsForEach, leastPart = 32, 64
	grains := ceilDiv(tokens, grain)
	parts := max(1, min(ceilDiv(unitsForEach*threads, p.units), tokens/leastPart, grains))
	p.parts = p.parts[:0]
	for i := range parts {
		p.parts = append(p.parts, part{i, grains * i / parts * grain, min(grains*(i+1)/parts*grain, tokens)})
	}
	p.step = unitRows
	for p.step > leastStep && parts*p.rows/p.step < unitsToBalance*threads {
		p.step /= 2
	}
	for _, b := range p.bands {
		b.chunks.plan(parts, b.rows, kernels.Chunk)
	}
	p.next.plan(tokens, parts)
	return job{parts * p.rows / p.step, p.products[0].blockRows(&p.operands[0].cover) / p.step, p.task}
}

// locate returns where a unit lies.
func (p *projection) locate(unit int) (_ part, _ *band, row int) {
	part, row := p.parts[unit*p.step/p.rows], unit*p.step%p.rows
	i := 0
	for ; row >= p.bands[i].rows; i++ {
		row -= p.bands[i].rows
	}
	return part, p.bands[i], row
}

func (p *projection) multiply(w *worker, from, to int) {
	for from < to {
		part, b, row := p.locate(from)
		rows := min((to-from)*p.step, b.rows-row)
		for _, m := range b.products {
			m.multiply(w, row, rows, part.from, part.to)
		}
		b.done(w, part, row, row+rows)
		from += rows / p.step
	}
}

// multiply does some rows for the tokens [from, to).
func (m *product) multiply(w *worker, row, rows, from, to int) {
	c := &m.x.cover
	for end, block := row+rows, m.blockRows(c); row < end; row += block {
		n := min(block, end-row)
		if c.whole.unpacked() {
			w.call(m.unpack.Selected, kernelsgen.Unpack[ptr]{Packed: at(m.weights, row*m.rowBytes), W: at(w.stage, 0), Rows: n, Blocks: m.x.blocks}.Call())
		}
		m.tiles(w, row, n, from, to)
	}
}

func (m *product) tiles(w *worker, row, rows, from, to int) {
	x, c := m.x, &m.x.cover
	for token := from; token < to; token += c.whole.size {
		t, first := c.tileOf(token)
		args := kernelsgen.MatMul[ptr]{W: at(m.weights, row*m.rowBytes), X: at(x.panels, first*x.blocks*x.record), Rows: rows, Tokens: t.size, Blocks: x.blocks}
		if t.unpacked() {
			args.W = at(w.stage, 0)
		}
		if m.pairs == nil {
			args.Out, args.Stride = at(m.out.data, first*m.out.stride+row), m.out.stride
			w.call(t.Variant, args.Call())
			continue
		}
		args.Out, args.Stride = at(w.products, 0), rows
		w.call(t.Variant, args.Call())
		m.scatter(w.products, m.pairs[first:min(first+t.size, x.tokens)], row, rows)
	}
}

func stagedRowBytes(m *graph.Matrix) int { return m.Blocks() * m.Format.Unpacked().PackedBytes() }

// allocateStages gives each worker room for the rows that it unpacks.
func (d *cpu) allocateStages() {
	size := 0
	for _, m := range d.Matrices {
		size = max(size, catalogue.MaxBlock, unitRows*stagedRowBytes(m))
	}
	all := allocate[byte](d, mmap.Alloc, size*len(d.team.workers))
	for i := 0; i < len(d.team.workers) && all != nil; i++ {
		d.team.workers[i].stage = all[i*size:][:size]
	}
}

func (p *projection) work() (name string, bytes, macs int64) { return p.d.work(p.name, p.op) }
