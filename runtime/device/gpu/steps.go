package gpu

import (
	"cmp"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/hal"
	"github.com/crown/crown/internal/track"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// A script collects the steps of the present batch, and its first error.
type script struct {
	*gpu
	steps   []hal.Step
	failure error

	sortedBy graph.Tensor // the choices that the grouping holds
}

func (d *gpu) steps() ([]hal.Step, error) {
	s := &script{gpu: d, sortedBy: -1}
	for _, op := range d.graph.Ops {
		s.op(op)
	}
	if shape, logits := d.graph.Shapes[d.graph.Logits], d.tensors[d.graph.Logits]; len(d.batch.Selected) > 0 {
		n := len(d.batch.Selected)
		s.call("Argmax", "", []hal.Range{logits, d.best}, n, shape.Width, shape.Stride())
		if !d.batch.Greedy {
			s.copy(logits, d.results, 4*n*shape.Stride())
		}
	}
	return s.steps, s.failure
}

// add appends a call of a variant, with ranges and parameters in the order that its description declares them.
func (s *script) add(e catalogue.Entry, ranges []hal.Range, params ...int) *hal.Step {
	step := hal.Step{Ranges: ranges}
	for _, p := range params {
		step.Params = append(step.Params, uint32(p))
	}
	if s.failure == nil {
		step.Kernel, s.failure = s.emit(e)
	}
	if s.failure == nil {
		step.Grid, s.failure = step.Kernel.Program.Workgroups(step.Params)
	}
	s.steps = append(s.steps, step)
	return &s.steps[len(s.steps)-1]
}

// call is add for a kernel that has one variant.
func (s *script) call(kernel, format string, ranges []hal.Range, params ...int) {
	e, err := s.find(kernel, format, 0)
	s.failure = cmp.Or(s.failure, err)
	s.add(e, ranges, params...)
}

func (s *script) copy(from, to hal.Range, size int) {
	s.steps = append(s.steps, hal.Step{Ranges: []hal.Range{from.First(size), to.First(size)}})
}

func (s *script) op(op graph.Op) {
	shape := s.graph.Shapes[op.Subject()]
	tokens, out := s.batch.Rows(shape), s.tensors[op.Subject()]
	if tokens == 0 {
		return
	}
	switch op.Kind {
	case graph.Input:
		s.copy(s.handover, out, 4*tokens*shape.Width)
	case graph.Embed, graph.EmbedPosition:
		s.lookUp(op, out, tokens)
	case graph.Project:
		s.project(op, tokens)
	case graph.ProjectChosen:
		s.projectChosen(op, tokens)
	case graph.Store:
		s.store(op.Cache, s.tensors[op.In[0]], s.tensors[op.In[1]], tokens)
	case graph.Attend:
		s.attend(op, s.tensors[op.In[0]], out)
	case graph.Convolve, graph.Delta:
		s.recur(op)
	case graph.Select:
		s.call("Gather", "", []hal.Range{s.tensors[op.In[0]], s.selected, out}, tokens, shape.Width/kernels.Chunk)
	default:
		names, params := s.graph.Call(op, tokens)
		s.call(string(op.Kind), "", s.ranges(op, names...), params...)
	}
}

func (s *script) ranges(op graph.Op, names ...graph.Tensor) (all []hal.Range) {
	for _, t := range names {
		switch t {
		case graph.TheVector:
			all = append(all, s.vectors[&op.Vector[0]])
		case graph.ThePositions:
			all = append(all, s.positions)
		default:
			all = append(all, s.tensors[t])
		}
	}
	return all
}

// fillPanel quantizes so many rows of a projection's input for its matrix i, unless the one before takes the same form.
func (s *script) fillPanel(op graph.Op, i, rows int) {
	m := op.Matrices[i]
	if form := m.Format.Activation().Name(); i == 0 || form != op.Matrices[i-1].Format.Activation().Name() {
		s.call("Quantize", form, []hal.Range{s.tensors[op.In[0]], s.panel}, rows, m.Blocks(), m.Columns, rows)
	}
}

func (s *script) project(op graph.Op, tokens int) {
	for i, m := range op.Matrices {
		s.fillPanel(op, i, tokens)
		e, err := s.holder(s.slot(m.Format.Name, track.ClassOf(tokens)))
		s.failure = cmp.Or(s.failure, err)
		for _, p := range s.weights[m] {
			step := s.add(e, []hal.Range{p.Range, s.panel, s.tensors[op.Out[i]].From(4 * p.first)},
				p.rows, tokens, m.Blocks(), s.graph.Shapes[op.Out[i]].Stride())
			step.Bytes, step.MACs = int64(p.rows*rowBytes(m)), int64(p.rows)*int64(m.Columns)*int64(tokens)
		}
	}
}

func (s *script) store(c *graph.Cache, k, v hal.Range, tokens int) {
	slots := s.slots
	if s.InRing(c) {
		slots = s.ringSlots
	}
	for _, p := range s.caches[c] {
		params := []int{tokens, c.Dim / kernels.Chunk, c.Heads * c.Dim, s.PoolPages(c), p.heads, p.first}
		s.call("StoreKeys", c.Keys.Tag(), []hal.Range{k, v, slots, p.keys}, append(params, graph.Bits(c.Values.Limit()))...)
		s.call("StoreValues", c.Values.Tag(), []hal.Range{v, slots, p.values}, params...)
	}
}
