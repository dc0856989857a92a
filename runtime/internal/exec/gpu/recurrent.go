package gpu

import (
	"fmt"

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
		s.call(kernels.Convolve, kernelsgen.Convolve[hal.Range]{
			Runs: s.runs, X: in(0), Taps: s.vectors[&op.Vector[0]], State: state, Out: out,
			RunCount: runs, Tokens: tokens, States: s.States, Chunks: width / kernels.Chunk, Stride: width, Width: width,
		})
		return
	}
	keys, values := shape(0).Width, shape(2).Width
	for first := 0; first < values; first += keys {
		s.call(kernels.Delta, kernelsgen.Delta[hal.Range]{
			Runs: s.runs, Q: in(0), K: in(1), V: in(2), Decay: in(3), Beta: in(4), State: state, Out: out,
			RunCount: runs, Tokens: tokens, States: s.States, Heads: keys / op.Dim, FirstHead: first / op.Dim, Chunks: op.Dim / kernels.Chunk,
			KeyStride: keys, Stride: values, GateStride: shape(3).Stride(), StateSize: op.State.Floats,
		})
	}
}
