package gpu

import (
	"fmt"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/internal/graph"
)

// memory is all of a model's buffers.
type memory struct {
	buffers []hal.Buffer
	zeroed  []hal.Range // those that must start as zeros
	unmap   func()      // frees the host's memory under mapped weights

	weights    map[*graph.Matrix][]part
	vectors    map[*float32]hal.Range // by their first value
	caches     map[*graph.Cache][]pools
	states     map[*graph.RecurrentState]hal.Range
	stateParts []statePart
	staging    hal.Range // for transfers, once there has been one
	tensors    []hal.Range

	panel, partials, spare hal.Range // working memory: a projection's input, attention's segments, part of a lookup
	grouping

	positions, slots, selected, tables, handover hal.Range // the host writes these
	ringSlots, ringTables, runs, ends            hal.Range // ends has the last position of each token's run
	lookUps                                      []*lookUp
	results, best                                hal.Range // and reads these
}

// A part is as many rows of a matrix as one binding holds, or those rows of each expert's.
type part struct {
	hal.Range
	first, rows int
}

// pools is the keys and values of as many heads as one binding holds.
type pools struct {
	keys, values hal.Range
	first, heads int
}

func rowBytes(m *graph.Matrix) int { return m.Blocks() * m.Format.PackedBytes() }

// Needs is how many bytes of the device's memory a graph takes.
func Needs(info hal.Info, g *graph.Graph, p graph.Placement) (total int, err error) {
	d := &gpu{Placement: p, graph: g}
	d.planAttention()
	err = d.plan(info, func(size int, where hal.Memory) hal.Range {
		if where != hal.Staging {
			total += roundUp(size, hal.Alignment)
		}
		return hal.Range{Size: size}
	})
	return total, err
}

func (d *gpu) allocate() error {
	var failure error
	_, maps := d.driver.(hal.Mapper)
	err := d.plan(d.driver.Info(), func(size int, where hal.Memory) hal.Range {
		var b hal.Buffer
		if where == forWeights && !maps {
			where = hal.OnDevice
		}
		if failure == nil && where != forWeights {
			if b, failure = d.driver.Alloc(roundUp(size, hal.Alignment), where); failure == nil {
				d.buffers = append(d.buffers, b)
			}
		}
		return hal.Range{Buffer: b, Size: size}
	})
	if err != nil {
		return err
	}
	return failure
}

// forWeights is [hal.OnDevice], unless the driver maps them.
const forWeights = hal.Staging + 1

type allocator func(size int, where hal.Memory) hal.Range

// plan asks for every buffer.
func (d *gpu) plan(info hal.Info, alloc allocator) error {
	g, limit := d.graph, min(info.BindingBytes, 1<<30) // the most that every device can allocate in one piece
	rows := func(s graph.Shape) int {
		if s.Selected {
			return d.Selected
		}
		return d.Tokens
	}
	of, shapes := g.Buffers()
	shared := make([]hal.Range, len(shapes))
	for i, s := range shapes {
		shared[i] = alloc(4*rows(s)*s.Stride(), hal.OnDevice)
	}
	for _, i := range of {
		d.tensors = append(d.tensors, shared[i])
	}

	d.weights, d.vectors, d.caches = map[*graph.Matrix][]part{}, map[*float32]hal.Range{}, map[*graph.Cache][]pools{}
	for _, m := range g.Matrices() {
		if err := d.planMatrix(m, limit, alloc); err != nil {
			return err
		}
	}
	d.states = map[*graph.RecurrentState]hal.Range{}
	panel, spare := 4, 4
	for _, op := range g.Ops {
		if len(op.Vector) > 0 && d.vectors[&op.Vector[0]].Size == 0 {
			d.vectors[&op.Vector[0]] = alloc(4*len(op.Vector), hal.OnDevice)
		}
		switch op.Kind {
		case graph.Project, graph.ProjectChosen:
			for _, m := range op.Matrices {
				x := g.Shapes[op.In[0]]
				panel = max(panel, rows(x)*x.Width/m.Format.Weights*m.Format.Activation().Bytes())
			}
		case graph.Convolve, graph.Delta:
			if err := d.planState(op.State, limit, alloc); err != nil {
				return err
			}
		case graph.Embed, graph.EmbedPosition:
			d.lookUps = append(d.lookUps, newLookUp(op, d.weights[op.Matrices[0]], d.Tokens, alloc))
			spare = max(spare, d.tensors[op.Out[0]].Size)
		case graph.Input:
			d.handover = alloc(d.tensors[op.Out[0]].Size, hal.Staging)
		case graph.Store:
			if err := d.planCache(op.Cache, limit, alloc); err != nil {
				return err
			}
		}
	}
	d.panel, d.spare = alloc(panel, hal.OnDevice), alloc(spare, hal.OnDevice)
	d.partials = alloc(max(d.partialBytes(limit), 4), hal.OnDevice)
	d.positions, d.slots, d.selected = alloc(4*d.Tokens, hal.ToDevice), alloc(4*d.Tokens, hal.ToDevice), alloc(4*d.Selected, hal.ToDevice)
	d.tables = alloc(4*max(d.Pages, d.Selected*ceilDiv(d.Context, kernels.Page)), hal.ToDevice) // runs may share pages, but are then at most Selected
	d.ringSlots, d.ringTables = alloc(d.slots.Size, hal.ToDevice), alloc(d.tables.Size, hal.ToDevice)
	d.runs, d.ends = alloc(4*kernels.SpanWords*d.Tokens, hal.ToDevice), alloc(4*d.Tokens, hal.ToDevice)
	d.planGrouping(alloc)
	for _, s := range d.spans {
		s.list = alloc(4*kernels.SpanWords*d.Tokens, hal.ToDevice)
	}
	d.results, d.best = alloc(d.tensors[g.Logits].Size, hal.Staging), alloc(4*d.Selected, hal.Staging)
	return nil
}

// planMatrix ends each part with a panel of zeros, for a lookup of a row that is in another part.
func (d *gpu) planMatrix(m *graph.Matrix, limit int, alloc allocator) error {
	const (
		step    = hal.Alignment / 4 // rows, so that a part's share of the output starts aligned
		maxRows = 1 << 18           // which keeps a grid within what every device allows
	)
	most := min((limit/rowBytes(m)-quant.PanelRows)/m.Count(), maxRows) / step * step
	if most < step {
		return fmt.Errorf("%d rows of tensor %s are more than the %d bytes that the device can bind", step, m.Name, limit)
	}
	for first := 0; first < m.Rows; first += most {
		rows := min(most, m.Rows-first)
		p := part{alloc((m.Count()*roundUp(rows, quant.PanelRows)+quant.PanelRows)*rowBytes(m), forWeights), first, rows}
		d.weights[m] = append(d.weights[m], p)
	}
	return nil
}

// planCache zeroes the pools, because a masked position still meets its weight of zero.
func (d *gpu) planCache(c *graph.Cache, limit int, alloc allocator) error {
	pages := d.PoolPages(c)
	keys, values := c.HeadBytes(pages)
	head := max(keys, values)
	if head > limit {
		return fmt.Errorf("the keys of %d tokens are more than the %d bytes that the device can bind: use a shorter context", pages*kernels.Page, limit)
	}
	for first := 0; first < c.Heads; first += limit / head {
		heads := min(limit/head, c.Heads-first)
		p := pools{alloc(heads*keys, hal.OnDevice), alloc(heads*values, hal.OnDevice), first, heads}
		d.caches[c], d.zeroed = append(d.caches[c], p), append(d.zeroed, p.keys, p.values)
		for e := range c.Extents(heads, pages) {
			pool := p.keys
			if e.Values {
				pool = p.values
			}
			if d.InRing(c) {
				d.stateParts = append(d.stateParts, statePart{Range: pool.From(e.Offset), size: d.RingPages * e.PageBytes})
			}
		}
	}
	return nil
}
