package graph

import "github.com/crown/crown/ir/kernels"

// The ops here are those through which a token learns of the others.

// Rope is how RoPE pairs channels, and what kernels.Angles takes.
type Rope struct {
	Pairing            Kind
	Dim                int // a head's channels
	Frequencies        []float32
	Gain, Heat, Period float32
}

// Rotation is the angles of this batch's tokens.
type Rotation struct {
	pairing Kind
	dim     int
	angles  Tensor
}

// Rotation computes the angles once for all layers.
func (g *Graph) Rotation(r Rope) Rotation {
	op := Op{Kind: Angles, Vector: r.Frequencies, Scalars: []float32{r.Gain, r.Heat, r.Period}}
	return Rotation{r.Pairing, r.Dim, g.add(op, Shape{Width: 2 * len(r.Frequencies)})}
}

// Rope rotates each head of x, which it may change.
func (g *Graph) Rope(x Tensor, r Rotation) Tensor {
	op := Op{Kind: r.pairing, In: []Tensor{x, r.angles}, Pitch: r.dim}
	if r.pairing == RopeHalves {
		return g.inPlace(op)
	}
	return g.add(op, g.Shapes[x])
}

// Cache is one layer's keys and values.
type Cache struct {
	Heads, Dim int
	Window     int  // how many positions a query sees, its own included, or kernels.NoWindow
	Ahead      bool // it sees the rest of its run too

	Keys, Values kernels.Codec
}

// Caches lists the layers' caches, in order.
func (g *Graph) Caches() (all []*Cache) {
	for _, op := range g.Ops {
		if op.Kind == Store {
			all = append(all, op.Cache)
		}
	}
	return all
}

// SetCodecs says how every cache is kept.
func (g *Graph) SetCodecs(keys, values kernels.Codec) {
	for _, c := range g.Caches() {
		c.Keys, c.Values = keys, values
	}
}

// Attention is one layer's.
type Attention struct {
	*Cache
	Scale float32
	Sinks []float32 // for each query head
}

// Attend appends k and v to the cache, and returns each query's attention over that.
func (g *Graph) Attend(a Attention, q, k, v Tensor) Tensor {
	g.Ops = append(g.Ops, Op{Kind: Store, In: []Tensor{k, v}, Cache: a.Cache})
	return g.Recall(a, q)
}

// Recall is [Graph.Attend] over a cache that an earlier layer fills.
func (g *Graph) Recall(a Attention, q Tensor) Tensor {
	return g.add(Op{Kind: Attend, In: []Tensor{q}, Cache: a.Cache, Scalars: []float32{a.Scale}, Vector: a.Sinks}, g.Shapes[q])
}

// State is what a recurrent op keeps for each sequence.
type State struct{ Floats int }

// Convolve is SiLU of each channel's sum over the last few tokens, with taps as kernels.Convolve takes them.
func (g *Graph) Convolve(x Tensor, taps []float32) Tensor {
	return g.add(Op{Kind: Convolve, In: []Tensor{x}, Vector: taps, State: &State{(kernels.Taps - 1) * g.Shapes[x].Width}}, g.Shapes[x])
}

// Delta is the gated delta rule on heads of dim channels. The heads of v take turns among those of q and k.
func (g *Graph) Delta(dim int, q, k, v, decay, beta Tensor) Tensor {
	return g.add(Op{Kind: Delta, In: []Tensor{q, k, v, decay, beta}, Pitch: dim, State: &State{g.Shapes[v].Width * dim}}, g.Shapes[v])
}
