// Package graph is a forward pass as a list of kernel calls on buffers. An architecture writes one, and a device
// runs it.
package graph

import (
	"slices"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Tensor names a buffer of float32 with a row for each token.
type Tensor int

// Shape is a tensor's shape.
type Shape struct {
	Width    int
	Selected bool // it has rows only for [Batch.Selected]
}

// Stride is the least distance between rows. Kernels go through whole chunks.
func (s Shape) Stride() int { return (s.Width + kernels.Chunk - 1) / kernels.Chunk * kernels.Chunk }

// Matrix is a weight matrix as the model's file holds it, or one for each expert.
type Matrix struct {
	Name          string
	Format        quant.Format
	Rows, Columns int
	Data          []byte

	Experts, Pitch int // how many, and their distance in Data; 0 for a plain matrix
}

// Blocks is the number of blocks in a row.
func (m *Matrix) Blocks() int { return m.Columns / m.Format.Weights }

// Count is how many matrices it is.
func (m *Matrix) Count() int { return max(m.Experts, 1) }

// Part is the data of n rows of one of those.
func (m *Matrix) Part(expert, first, n int) []byte {
	size := m.Blocks() * m.Format.Bytes
	return m.Data[expert*m.Pitch+first*size:][:n*size]
}

// Graph is the list of ops, in order.
type Graph struct {
	Ops    []Op
	Shapes []Shape // by tensor
	Logits Tensor  // or whatever else is its result

	layers []int // the op that each starts with
}

func (g *Graph) tensor(s Shape) Tensor {
	g.Shapes = append(g.Shapes, s)
	return Tensor(len(g.Shapes) - 1)
}

// like is the shape of x with another width.
func (g *Graph) like(x Tensor, width int) Shape { return Shape{width, g.Shapes[x].Selected} }

func (g *Graph) add(op Op, s Shape) Tensor {
	op.Out = []Tensor{g.tensor(s)}
	g.Ops = append(g.Ops, op)
	return op.Out[0]
}

func (g *Graph) inPlace(op Op) Tensor {
	g.Ops = append(g.Ops, op)
	return op.In[0]
}

// Embed looks up each token.
func (g *Graph) Embed(table *Matrix) Tensor {
	return g.add(Op{Kind: Embed, Matrices: []*Matrix{table}}, Shape{Width: table.Columns})
}

// EmbedPosition looks up each token's position.
func (g *Graph) EmbedPosition(table *Matrix) Tensor {
	return g.add(Op{Kind: EmbedPosition, Matrices: []*Matrix{table}}, Shape{Width: table.Columns})
}

// Norm is the weights of a normalization. A gain narrower than its input normalizes each head by itself.
type Norm struct {
	Kind       Kind
	Gain, Bias []float32
	Epsilon    float32
}

// Norm normalizes x. A norm without a gain is absent, and leaves x alone.
func (g *Graph) Norm(x Tensor, n Norm) Tensor {
	if n.Gain == nil {
		return x
	}
	return g.Bias(g.add(Op{Kind: n.Kind, In: []Tensor{x}, Vector: n.Gain, Scalars: []float32{n.Epsilon}}, g.Shapes[x]), n.Bias)
}

// Update changes y by x, with one of the kinds that are like [Add].
func (g *Graph) Update(kind Kind, y, x Tensor) Tensor {
	return g.inPlace(Op{Kind: kind, In: []Tensor{y, x}})
}

// UpdateAll is [Graph.Update] with the same row for every token. A missing row changes nothing.
func (g *Graph) UpdateAll(kind Kind, y Tensor, row []float32) Tensor {
	if row == nil {
		return y
	}
	padding := make([]float32, Shape{Width: len(row)}.Stride()-len(row))
	return g.inPlace(Op{Kind: kind, In: []Tensor{y}, Vector: slices.Concat(row, padding)})
}

// Add is y += x.
func (g *Graph) Add(y, x Tensor) Tensor { return g.Update(Add, y, x) }

// Bias adds a row, if there is one, to each of y's.
func (g *Graph) Bias(y Tensor, bias []float32) Tensor { return g.UpdateAll(Add, y, bias) }

// Scale is y *= factor.
func (g *Graph) Scale(y Tensor, factor float32) Tensor {
	if factor == 1 {
		return y
	}
	return g.inPlace(Op{Kind: Scale, In: []Tensor{y}, Scalars: []float32{factor}})
}

// SoftCap bends y to lie within ±limit. A limit of 0 is none.
func (g *Graph) SoftCap(y Tensor, limit float32) Tensor {
	if limit == 0 {
		return y
	}
	return g.inPlace(Op{Kind: SoftCap, In: []Tensor{y}, Scalars: []float32{limit}})
}

// Slice cuts x into runs of pitch values, and returns n of each, from first on.
func (g *Graph) Slice(x Tensor, first, n, pitch int) Tensor {
	return g.add(Op{Kind: Slice, In: []Tensor{x}, First: first, Pitch: pitch}, g.like(x, g.Shapes[x].Width/pitch*n))
}

// Linear is a matrix and its bias, if it has one. Experts' biases lie one after another.
type Linear struct {
	*Matrix
	Bias []float32
}

// project adds an op whose results have so many slots, and leaves the biases out.
func (g *Graph) project(op Op, slots int, layers []Linear) []Tensor {
	for _, l := range layers {
		op.Matrices, op.Out = append(op.Matrices, l.Matrix), append(op.Out, g.tensor(g.like(op.In[0], slots*l.Rows)))
	}
	g.Ops = append(g.Ops, op)
	return op.Out
}

// ProjectAll is each layer's projection of one input.
func (g *Graph) ProjectAll(x Tensor, layers ...Linear) []Tensor {
	out := g.project(Op{Kind: Project, In: []Tensor{x}}, 1, layers)
	for i, l := range layers {
		g.Bias(out[i], l.Bias)
	}
	return out
}

// Project is l(x).
func (g *Graph) Project(x Tensor, l Linear) Tensor { return g.ProjectAll(x, l)[0] }

// Gated is a feed-forward network: Down(Activation(Gate(x), Up(x))).
type Gated struct {
	Activation     Kind
	Gate, Up, Down Linear
}

// FeedForward is f(x).
func (g *Graph) FeedForward(x Tensor, f Gated) Tensor {
	hidden := g.ProjectAll(x, f.Gate, f.Up)
	return g.Project(g.Update(f.Activation, hidden[0], hidden[1]), f.Down)
}

// Activate is activation(up(x)), for a layer that has a bias and a kind that adds it, such as [BiasGELU].
func (g *Graph) Activate(activation Kind, x Tensor, up Linear) Tensor {
	return g.UpdateAll(activation, g.Project(x, Linear{Matrix: up.Matrix}), up.Bias)
}

// Experts is a network for each expert, of which a token uses a few.
type Experts struct {
	Gated
	Used   int
	Scales []float32 // of their outputs
}

// Mix is the sum of what the experts with the greatest logits make of x, weighted by the softmax of those logits.
func (g *Graph) Mix(x, logits Tensor, e Experts) Tensor {
	choices, weights := g.tensor(g.like(x, e.Used)), g.tensor(g.like(x, e.Used))
	g.Ops = append(g.Ops, Op{Kind: Route, In: []Tensor{logits}, Out: []Tensor{choices, weights}})
	project := func(x Tensor, layers ...Linear) []Tensor {
		out := g.project(Op{Kind: ProjectChosen, In: []Tensor{x, choices}}, e.Used, layers)
		for i, l := range layers {
			if l.Bias != nil {
				g.inPlace(Op{Kind: AddChosen, In: []Tensor{out[i], choices}, Vector: l.Bias})
			}
		}
		return out
	}
	hidden := project(x, e.Gate, e.Up)
	slots := project(g.Update(e.Activation, hidden[0], hidden[1]), e.Down)[0]
	return g.add(Op{Kind: Blend, In: []Tensor{slots, choices, weights}, Vector: e.Scales}, g.like(x, e.Down.Rows))
}

// Select keeps the rows of the tokens whose logits are wanted.
func (g *Graph) Select(x Tensor) Tensor {
	return g.add(Op{Kind: Select, In: []Tensor{x}}, Shape{g.Shapes[x].Width, true})
}
