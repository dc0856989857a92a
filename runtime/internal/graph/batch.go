package graph

import (
	"github.com/crown/crown/internal/override"
	"github.com/crown/crown/runtime/internal/image"
)

// Batch is the tokens of one forward pass, which may come from several sequences.
type Batch struct {
	Tokens, Positions []int32
	Slots, RingSlots  []int32 // where each token's keys and values go: page × kernels.Page + offset
	Runs              []Run
	Selected          []int32 // indexes of the tokens whose logits are wanted, in order
	Greedy            bool    // only the best of those is wanted

	Input func(token int) []float32 // for the second part of a split graph
}

// Run is the consecutive tokens [From, To) of a batch that continue one sequence.
type Run struct {
	From, To    int
	Pages, Ring []int32 // for each page of the sequence's positions, these tokens included; see [Layout]
	Seat        int32
}

// NoSeat is the seat of a sequence that has none.
const NoSeat = -1

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	*b = Batch{
		Tokens: b.Tokens[:0], Positions: b.Positions[:0], Slots: b.Slots[:0], RingSlots: b.RingSlots[:0],
		Runs: b.Runs[:0], Selected: b.Selected[:0],
	}
}

// Rows is how many rows a tensor of the shape has in this batch.
func (b *Batch) Rows(s Shape) int {
	if s.Selected {
		return len(b.Selected)
	}
	return len(b.Tokens)
}

// Placement is what a device is told when it takes a graph.
type Placement struct {
	Tokens, Selected int // the most in a batch
	Context          int // the most positions in a sequence
	Layout
	Memory int // the most bytes that the weights may take on the host; 0 is no limit

	ISAs                  []string // the CPU's instruction sets that may be used, from the least up
	Threads, BatchThreads int      // for a pass with one token, and with more

	FreeThreads, FreeBatchThreads bool // nobody asked for that number, so a tune may change it

	Release func(data []byte) // is told which parts of the matrices are no longer needed
	Images  *image.Store      // may be nil

	Overrides *override.Set // likewise
	Stream    *Stream       // likewise
}
