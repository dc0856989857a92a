package gpu

import (
	"fmt"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

func (d *gpu) planState(s *graph.RecurrentState, limit int, alloc allocator) error {
	size := 4 * s.Floats
	if d.States*size > limit {
		return fmt.Errorf("the states of %d sequences and checkpoints are more than the %d bytes that the device can bind: use fewer sequences", d.States, limit)
	}
	d.states[s] = alloc(d.States*size, hal.OnDevice)
	d.strips[graph.RecurrentStates] = append(d.strips[graph.RecurrentStates], graph.Strip[hal.Range]{Memory: d.states[s], Size: size})
	return nil
}

func (s *script) recur(op graph.Op) {
	shape := func(i int) graph.Shape { return s.Shapes[op.In[i]] }
	in := func(i int) hal.Range { return s.tensors[op.In[i]] }
	state, out, runs, tokens := s.states[op.State], s.tensors[op.Out[0]], s.sequences(), len(s.batch.Tokens)
	if op.Kind == graph.Convolve {
		width := shape(0).Width
		s.call(kernels.ConvolveBatch, kernelsgen.Convolve[hal.Range]{
			Runs: s.runs, X: in(0), Taps: s.vectors[&op.Vector[0]], State: state, Out: out,
			RunCount: runs, Tokens: tokens, States: s.States, Chunks: width / kernels.Chunk, Stride: width, Width: width,
		})
		return
	}
	s.call(kernels.DeltaBatch(op.Dim), kernelsgen.DeltaBatch[hal.Range]{
		Runs: s.runs, Q: in(0), K: in(1), V: in(2), Decay: in(3), Beta: in(4), State: state, Out: out,
		RunCount: runs, Tokens: tokens, States: s.States, Heads: shape(2).Width / op.Dim, KeyHeads: shape(0).Width / op.Dim, GateStride: shape(3).Stride(),
	})
}

// deltas returns the variants of the plan's delta rules.
func (d *gpu) deltas() (all []catalogue.Entry) {
	for _, op := range d.Ops {
		if op.Kind == graph.Delta && !slices.ContainsFunc(all, func(e catalogue.Entry) bool { return e.Kernel.Heads.Dim == op.Dim }) {
			all = append(all, catalogue.Delta(op.Dim))
		}
	}
	return all
}
