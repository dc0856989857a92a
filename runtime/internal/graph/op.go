package graph

// Kind is a kind of op. Most are named for their kernel.
type Kind string

// The kinds that [Graph.Call] binds, with their inputs and results. Those marked "in place" change their first input.
const (
	RMSNorm      Kind = "RMSNorm"      // x → each run of len(Vector) values of x, normalized and times Vector
	LayerNorm    Kind = "LayerNorm"    // likewise
	Add          Kind = "Add"          // y, x → in place; without x, Vector stands for it
	SwiGLU       Kind = "SwiGLU"       // likewise
	GeGLU        Kind = "GeGLU"        // likewise
	ClampedGLU   Kind = "ClampedGLU"   // likewise
	BiasGELU     Kind = "BiasGELU"     // likewise
	BiasErfGELU  Kind = "BiasErfGELU"  // likewise
	Gate         Kind = "Gate"         // likewise
	GateRows     Kind = "GateRows"     // likewise
	Decay        Kind = "Decay"        // likewise
	Scale        Kind = "Scale"        // y → in place
	SoftCap      Kind = "SoftCap"      // likewise
	Slice        Kind = "Slice"        // x → a part of each run of Pitch values, from First on
	Angles       Kind = "Angles"       // → the cosines and sines of position × Vector
	RopeAdjacent Kind = "RopeAdjacent" // x, angles → x rotated
	RopeHalves   Kind = "RopeHalves"   // x, angles → in place, for heads of Pitch channels
	Route        Kind = "Route"        // logits → choices, weights
	AddChosen    Kind = "AddChosen"    // y, choices → in place, with Vector as the experts' biases
	Blend        Kind = "Blend"        // x, choices, weights → the sum of x's slots, with Vector as the experts' scales
)

// The kinds that each device runs in its own way.
const (
	Input         Kind = "Input"         // → the rows of [Batch.Input]
	Embed         Kind = "Embed"         // → the row of Matrices[0] for each token
	EmbedPosition Kind = "EmbedPosition" // → its row for each position
	Project       Kind = "Project"       // x → its product with each of Matrices
	ProjectChosen Kind = "ProjectChosen" // x, choices → likewise, for each chosen expert; x has one slot or all
	Store         Kind = "Store"         // keys, values → nothing; they go to Cache
	Attend        Kind = "Attend"        // queries → their attention over Cache, with a scale and Vector as the sinks
	Convolve      Kind = "Convolve"      // x → its convolution with Vector, which goes on from State
	Delta         Kind = "Delta"         // q, k, v, decay, beta → the delta rule's output, which goes on from State
	Select        Kind = "Select"        // x → its rows that the batch selects
)

// Op is one entry of the list.
type Op struct {
	Kind         Kind
	In, Out      []Tensor
	Matrices     []*Matrix
	Vector       []float32
	Scalars      []float32
	First, Pitch int
	Cache        *Cache
	State        *State
}

// writes lists the tensors that the op makes or changes.
func (op Op) writes() []Tensor {
	if len(op.Out) == 0 && op.Kind != Store {
		return op.In[:1]
	}
	return op.Out
}

// Subject is the tensor whose rows the op goes through.
func (op Op) Subject() Tensor {
	if len(op.Out) > 0 {
		return op.Out[0]
	}
	return op.In[0]
}
