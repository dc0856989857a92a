package graph

import (
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/tune/sidecar"
)

// Executor runs one graph on a device, and holds its buffers and KV cache. It is not safe for concurrent use.
type Executor interface {
	dispatch.Executor

	// Box identifies the hardware.
	Box() sidecar.Box
	// Forward runs the graph on a batch that is within the device's limits.
	Forward(b *Batch) error
	// Output returns a row of a tensor that the last [Stage] hands over. It is valid until the next.
	Output(t Tensor, row int) []float32
	// CopyState copies one state to another, or from [NoState] empties it. The next pass reports a failure.
	CopyState(from, to int32)
	// ElementBytes is the size of an area's elements.
	ElementBytes(a Area) int
	// Transfer copies some of those to or from the host's memory.
	Transfer(t Transfer) error
	// Arithmetic identifies the device's kind and its kernels' descriptions, on which the elements' contents depend.
	Arithmetic() string
	// Logits returns the last pass's logits for its selected token number i. They are valid until the next pass. If its
	// batch wanted less, a GPU fetches them only now, and returns nil if that fails.
	Logits(i int) []float32
	// Best returns the lowest index of the greatest of those logits, or a negative number if one is not finite.
	Best(i int) int32
	// Shortlist returns some tokens and their logits, in any order, such that all other tokens have lower logits. There may
	// be none. The caller may change them, and they are valid until the next call.
	Shortlist(i int) (tokens []int32, logits []float32)
	// Close frees everything.
	Close() error
}
