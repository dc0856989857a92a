package cpu

import (
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// A recurrence takes each run's tokens in order. Its unit is some channels of one run, which need no others: a head of
// the delta rule, or a stripe of a convolution.
type recurrence struct {
	d        *cpu
	op       graph.Op
	kernel   *dispatch.Tunable
	out      tensor
	states   []float32 // one for each sequence and checkpoint
	channels int       // in a unit
	units    int       // in a run
	task     task
}

func (d *cpu) newRecurrence(op graph.Op) *recurrence {
	const stripe = 512
	r := &recurrence{d: d, op: op, kernel: d.variants.tunable(op.Kernel), out: d.tensors[op.Out[0]], channels: op.Dim}
	if op.Kind == graph.Convolve {
		r.channels = stripe
	}
	r.states, r.units, r.task = allocate[float32](d, mmap.Alloc, d.States*op.State.Floats), ceilDiv(r.out.Width, r.channels), r.advance
	d.strips[graph.RecurrentStates] = append(d.strips[graph.RecurrentStates], graph.Strip[[]byte]{Memory: reinterpret[byte](r.states), Size: 4 * op.State.Floats})
	return r
}

func (r *recurrence) run() { r.d.do(job{len(r.d.batch.Runs) * r.units, r.units, r.task}) }

// advance gives a kernel a page of tokens at a time, whose rows stay in the cache while it goes through their channels.
func (r *recurrence) advance(w *worker, from, to int) {
	for unit := from; unit < to; unit++ {
		run, part := r.d.batch.Runs[unit/r.units], unit%r.units
		state := r.states[int(run.State)*r.op.State.Floats:]
		for token := run.From; token < run.To; token += kernels.Page {
			w.run = [...]int32{0, int32(min(run.To-token, kernels.Page)), 0}
			if r.op.Kind == graph.Convolve {
				r.convolve(w, state, token, part*r.channels)
			} else {
				r.delta(w, state, token, part)
			}
		}
	}
}

func (r *recurrence) convolve(w *worker, state []float32, token, channel int) {
	x, out, first := r.d.tensors[r.op.In[0]], r.out, token*r.out.stride+channel
	w.call(r.kernel.Selected, kernelsgen.Convolve[ptr]{
		Runs: at(w.run[:], 0), X: at(x.data, first), Taps: at(r.op.Vector, channel), State: at(state, channel), Out: at(out.data, first),
		RunCount: 1, Chunks: min(r.channels, out.Width-channel) / kernels.Chunk, Stride: out.stride, Width: out.Width,
	}.Call())
}

func (r *recurrence) delta(w *worker, state []float32, token, head int) {
	in := func(i int) *tensor { return &r.d.tensors[r.op.In[i]] }
	q, k, v, decay, beta := in(0), in(1), in(2), in(3), in(4)
	key := token*q.stride + head*r.channels%q.Width
	w.call(r.kernel.Selected, kernelsgen.Delta[ptr]{
		Runs: at(w.run[:], 0), Q: at(q.data, key), K: at(k.data, key), V: v.row(token), Decay: decay.row(token), Beta: beta.row(token),
		State: at(state, 0), Out: r.out.row(token), RunCount: 1, Heads: 1, FirstHead: head, Chunks: r.channels / kernels.Chunk,
		KeyStride: q.stride, Stride: v.stride, GateStride: decay.stride,
	}.Call())
}

func (r *recurrence) work() (name string, bytes, macs int64) {
	return r.d.work(string(r.op.Kind), r.op)
}
