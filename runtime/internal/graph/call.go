package graph

import (
	"math"

	"github.com/crown/crown/ir/kernels"
)

// These stand among a call's tensors for its other buffers.
const (
	TheVector    Tensor = -1 // the op's
	ThePositions Tensor = -2 // the batch's
)

// Bits is a float as a kernel's parameter.
func Bits(x float32) int { return int(math.Float32bits(x)) }

// Call returns the buffers and parameters of an op's kernel for so many tokens, whose rows are [Shape.Stride] apart.
// It is for the ops that need nothing of other tokens.
func (g *Graph) Call(op Op, tokens int) (buffers []Tensor, params []int) {
	const chunk = kernels.Chunk
	width := func(t Tensor) int { return g.Shapes[t].Width }
	stride := func(t Tensor) int { return g.Shapes[t].Stride() }
	y, n := op.Subject(), len(op.Vector)
	switch op.Kind {
	case RMSNorm, LayerNorm:
		buffers, params = []Tensor{op.In[0], TheVector, y}, []int{tokens * width(y) / n, n / chunk, n, n}
	case Scale, SoftCap:
		buffers, params = []Tensor{y}, []int{tokens, stride(y) / chunk, stride(y)}
	case Slice:
		parts := width(op.In[0]) / op.Pitch
		buffers, params = []Tensor{op.In[0], y}, []int{tokens * parts, width(y) / parts / chunk, op.Pitch, op.First}
	case Angles:
		buffers, params = []Tensor{ThePositions, TheVector, y}, []int{tokens, n / chunk}
	case RopeAdjacent:
		buffers, params = []Tensor{op.In[0], op.In[1], y}, []int{tokens, width(y) / op.Pitch, op.Pitch / chunk}
	case RopeHalves:
		buffers, params = []Tensor{op.In[1], y}, []int{tokens, width(y) / op.Pitch, width(op.In[1]) / 2 / chunk, op.Pitch}
	case Route:
		buffers, params = []Tensor{op.In[0], y, op.Out[1]}, []int{tokens, width(op.In[0]), stride(op.In[0]), width(y), stride(y)}
	case AddChosen:
		choices := op.In[1]
		buffers, params = []Tensor{TheVector, choices, y}, []int{tokens, width(y) / width(choices) / chunk, width(choices), stride(choices)}
	case Blend:
		choices := op.In[1]
		buffers, params = []Tensor{op.In[0], choices, op.In[2], TheVector, y}, []int{tokens, width(y) / chunk, width(choices), stride(choices)}
	default: // an update
		if buffers, params = []Tensor{TheVector, y}, []int{tokens, stride(y) / chunk, 0, stride(y)}; n == 0 {
			buffers[0], params[2] = op.In[1], stride(op.In[1])
		}
	}
	for _, x := range op.Scalars {
		params = append(params, Bits(x))
	}
	return buffers, params
}
