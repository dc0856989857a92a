package cpu

import (
	"cmp"
	"strings"
	"unsafe"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// An operand is a projection's input in the form that one weight format multiplies. Each tile of tokens has a panel
// of its own, which its kernel reads straight through.
type operand struct {
	x        tensor
	format   string
	family   *family
	quantize *dispatch.Tunable
	blocks   int
	record   int // bytes
	panels   []byte

	tokens int
	cover  cover
}

// allocatePanels returns memory for a projection's first operand, its second and so on. All projections share it.
func (d *cpu) allocatePanels() (panels [][]byte) {
	sizes := map[int]int{}
	for _, op := range d.Ops {
		for i, panel := range op.Panels {
			rows := d.capacity(d.Shapes[op.In[0]])
			if op.Kind == graph.ProjectExperts {
				rows = rows*d.Experts.Used + d.Experts.Count*maxTile
			}
			sizes[i] = max(sizes[i], rows*panel.RowBytes())
		}
	}
	for i := range len(sizes) {
		panels = append(panels, allocate[byte](d, mmap.Alloc, sizes[i]))
	}
	return panels
}

func (o *operand) plan(tokens int) { o.tokens, o.cover = tokens, o.family.cover(tokens) }

func (o *operand) fill(w *worker, token int) { o.fillFrom(w, token, o.x.row(token)) }

// fillFrom quantizes a token. The last one also fills the padding, where stale bytes could read as slow subnormals.
func (o *operand) fillFrom(w *worker, token int, row unsafe.Pointer) {
	t, first := o.cover.tileOf(token)
	copies := 1
	if token == o.tokens-1 {
		copies = o.cover.padded - token
	}
	w.call(o.quantize.Selected, kernelsgen.Quantize[ptr]{
		X: row, Panel: at(o.panels, (first*o.blocks+token-first)*o.record), Tokens: copies, Blocks: o.blocks, PanelTokens: t.size,
	}.Call())
}

// A projection multiplies several matrices with one input.
//
// A unit is [unitRows] rows of one matrix. A worker takes as many as the schedule's block, and runs all tokens
// past them. When that makes too few units for the team, the tokens are cut into parts too.
type projection struct {
	d        *cpu
	op       graph.Op
	name     string
	x        tensor
	operands []*operand
	products []product
	units    int // in one part
	task     task

	parts int
}

type product struct {
	*graph.Matrix
	weights     []byte
	rowBytes    int
	x           *operand
	out         tensor
	first, last int     // its units
	pairs       []int32 // that stand for the tokens, if it is an expert's

	unpack      *dispatch.Tunable // if the format has tiles that want that
	stagedBytes int               // of a row, once unpacked
}

func (d *cpu) newProjection(op graph.Op, panels [][]byte) *projection {
	p := &projection{d: d, op: op, x: d.tensors[op.In[0]]}
	p.task = p.multiply
	var formats []string
	for i, panel := range op.Panels {
		f := panel.Format
		x := &operand{
			x: p.x, format: f.Name, family: d.family("token", kernels.MatMul(f), kernels.MatMulUnpacked(f)),
			quantize: d.variants.tunable(panel.Quantize), blocks: panel.Blocks, record: f.Activation().Bytes(), panels: panels[i],
		}
		formats, p.operands = append(formats, f.Name), append(p.operands, x)
		for _, m := range panel.Products {
			first := p.units
			p.units += ceilDiv(m.Rows, unitRows)
			p.products = append(p.products, product{
				Matrix: m.Matrix, weights: d.weights[m.Matrix], rowBytes: m.RowBytes(), x: x, out: d.tensors[m.Out], first: first, last: p.units,
				unpack: d.variants.tunable(kernels.Unpack(f)), stagedBytes: stagedRowBytes(m.Matrix),
			})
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
	step := max(c.whole.Steps["row"], c.rest.Steps["row"], quant.PanelRows)
	rows := cmp.Or(c.whole.Block, cachedBytes) / m.rowBytes
	switch {
	case c.whole.unpacked():
		rows = cmp.Or(c.whole.Block, stagedBytes) / m.stagedBytes
	case c.padded <= c.whole.size:
		rows = streamedBytes / m.rowBytes
	}
	return max(rows/step, 1) * step
}

func (p *projection) run() {
	tokens := p.d.batch.Rows(p.x.Domain)
	if tokens == 0 {
		return
	}
	const unitsForEach, leastPart = 32, 64
	p.parts = max(1, min(ceilDiv(unitsForEach*p.d.threads, p.units), tokens/leastPart))
	p.d.team.run(p.d.threads, p.parts*p.units, p.products[0].blockRows(&p.operands[0].cover)/unitRows, p.task)
}

func (p *projection) multiply(w *worker, from, to int) {
	for from < to {
		part, unit := from/p.units, from%p.units
		m := p.productOf(unit)
		n := min(to-from, m.last-unit)
		m.multiply(w, (unit-m.first)*unitRows, n*unitRows, part, p.parts)
		from += n
	}
}

func (p *projection) productOf(unit int) *product {
	m := &p.products[0]
	for i := 1; unit >= m.last; i++ {
		m = &p.products[i]
	}
	return m
}

func (m *product) multiply(w *worker, row, rows, part, parts int) {
	c := &m.x.cover
	for end, block := row+rows, m.blockRows(c); row < end; row += block {
		n := min(block, end-row)
		if c.whole.unpacked() {
			w.call(m.unpack.Selected, kernelsgen.Unpack[ptr]{Packed: at(m.weights, row*m.rowBytes), W: at(w.stage, 0), Rows: n, Blocks: m.x.blocks}.Call())
		}
		m.tiles(w, row, n, part, parts)
	}
}

func (m *product) tiles(w *worker, row, rows, part, parts int) {
	x, c := m.x, &m.x.cover
	tiles := ceilDiv(x.tokens, c.whole.size)
	for i := tiles * part / parts; i < tiles*(part+1)/parts; i++ {
		t, first := c.tileOf(i * c.whole.size)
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
