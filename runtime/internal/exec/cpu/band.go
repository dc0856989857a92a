package cpu

import (
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// A band is a [graph.Band]. The rows of its matrices are the columns of its tensors.
type band struct {
	products []*product
	out      tensor // has the shape of them all
	rows     int    // with their padding
	epilogue []elementwise
	chunks   stripes
	next     *feed // if the band has its input
}

// An elementwise is one op of an epilogue.
type elementwise struct {
	kernel  *dispatch.Tunable
	call    func(rows, chunks, stride int) abi.Call[graph.Operand]
	tensors []tensor
}

func (p *projection) addBand(planned graph.Band) {
	d, b := p.d, &band{out: p.d.tensors[planned.Tensors[0]]}
	for i := range p.products {
		if planned.Has(p.products[i].Out) {
			b.products = append(b.products, &p.products[i])
		}
	}
	for _, op := range planned.Epilogue {
		for _, step := range op.Steps() {
			b.epilogue = append(b.epilogue, elementwise{d.variants.tunable(step.Kernel), step.Part, d.buffers(step)})
		}
	}
	if p.op.Feeds != nil && planned.Has(p.op.Feeds.In[0]) {
		b.next = p.next
	}
	b.rows = roundUp(b.out.Width, unitRows)
	p.bands, p.rows = append(p.bands, b), p.rows+b.rows
}

// done notes that a part's tokens have the products of the rows [from, to), and goes on with the columns that this completes.
func (b *band) done(w *worker, p part, from, to int) {
	if len(b.epilogue) > 0 {
		from, to = b.chunks.done(p.index, from, to)
		b.finish(w, p, from, min(to, b.out.Stride()))
	}
	b.next.done(w, p, from, min(to, b.out.Width))
}

// finish takes the columns [from, to) through the epilogue, a few tokens at a time so that they stay in the nearest cache.
func (b *band) finish(w *worker, p part, from, to int) {
	const values = 2048
	if from >= to {
		return
	}
	for token, step := p.from, ceilDiv(values, to-from); token < p.to; token += step {
		for i := range b.epilogue {
			e := &b.epilogue[i]
			bound := abi.Call[ptr]{Params: e.call(min(step, p.to-token), (to-from)/kernels.Chunk, b.out.stride).Params}
			for j := range e.tensors {
				bound.Buffers[j] = at(e.tensors[j].data, token*e.tensors[j].stride+from)
			}
			w.call(e.kernel.Selected, bound)
		}
	}
}

func (b *band) uses(t *dispatch.Tunable) bool {
	return slices.ContainsFunc(b.epilogue, func(e elementwise) bool { return e.kernel == t })
}
