package graph

import (
	"io"
	"slices"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
)

// Stream tells a device to leave the experts' weights on disk, and read them as they are needed.
type Stream struct {
	Cache   int // bytes for them; 0 leaves that to the device
	Log     io.Writer
	Traffic *dispatch.Traffic
}

// HasExperts reports whether any of the graph's matrices are experts'.
func (g *Graph) HasExperts() bool {
	return slices.ContainsFunc(g.Ops, func(op Op) bool { return op.Kind == ProjectExperts })
}

// WithForesight returns a graph with the same results, for streaming the experts of so many first layers. Each of those also
// applies the next one's router to its own router's input. The residual stream changes slowly, so that is a good guess at the next
// layer's choices. It becomes the third input of the layer's first [ProjectExperts].
func (g *Graph) WithForesight(layers int) *Graph {
	out := &Graph{Ops: slices.Clone(g.Ops), Shapes: slices.Clone(g.Shapes), Logits: g.Logits, layers: slices.Clone(g.layers)}
	var next []Op // the next layer's router, its bias if any, and its Route
	for route, op := range slices.Backward(g.Ops) {
		if op.Kernel != kernels.Route || g.layerOf(route) >= layers {
			continue
		}
		router := slices.IndexFunc(g.Ops, func(maker Op) bool { return slices.Contains(maker.Out, op.In[0]) })
		if own := &out.Ops[router]; next != nil {
			logits := out.tensor(out.like(own.In[0], next[0].Matrices[0].Rows))
			own.Matrices, own.Out = append(slices.Clip(own.Matrices), next[0].Matrices[0]), append(slices.Clip(own.Out), logits)
			guess := slices.Clone(next[1:])
			for i := range guess {
				guess[i].In = []Tensor{logits}
			}
			last := &guess[len(guess)-1]
			shape := out.like(logits, g.Shapes[last.Out[0]].Width)
			last.Out = []Tensor{out.tensor(shape), out.tensor(shape)}
			out.Ops[route+1].In = append(slices.Clip(out.Ops[route+1].In), last.Out[0])
			out.Ops = slices.Insert(out.Ops, route+1, guess...)
			for later := g.layerOf(route) + 1; later < len(g.layers); later++ {
				out.layers[later] += len(guess)
			}
		}
		next = g.Ops[router : route+1]
	}
	return out
}
