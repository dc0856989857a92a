package gpu

import (
	"fmt"

	"github.com/crown/crown/internal/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// A seatPart is an array with an element for each seat.
type seatPart struct {
	hal.Range
	size   int
	starts bool // from zeros
}

func (p seatPart) of(seat int32) hal.Range { return p.From(int(seat) * p.size).First(p.size) }

func (d *gpu) planState(s *graph.State, limit int, alloc allocator) error {
	size := 4 * s.Floats
	if d.Seats*size > limit {
		return fmt.Errorf("the states of %d sequences and checkpoints are more than the %d bytes that the device can bind: use fewer sequences", d.Seats, limit)
	}
	d.states[s] = alloc(d.Seats*size, hal.OnDevice)
	d.seats = append(d.seats, seatPart{d.states[s], size, true})
	return nil
}

func (d *gpu) CopySeat(from, to int32) {
	var steps []hal.Step
	for _, p := range d.seats {
		if from != graph.NoSeat {
			steps = append(steps, hal.Step{Ranges: []hal.Range{p.of(from), p.of(to)}})
		} else if p.starts {
			steps = append(steps, hal.Step{Ranges: []hal.Range{p.of(to)}})
		}
	}
	if d.err == nil && len(steps) > 0 {
		d.fail(hal.RunOnce(d.driver, steps, nil))
	}
}

func (s *script) recur(op graph.Op) {
	shape := func(i int) graph.Shape { return s.graph.Shapes[op.In[i]] }
	ranges, runs := append([]hal.Range{s.runs}, s.ranges(op, op.In...)...), len(s.batch.Runs)
	if op.Kind == graph.Convolve {
		width := shape(0).Width
		s.call("Convolve", "", append(ranges, s.vectors[&op.Vector[0]], s.states[op.State], s.tensors[op.Out[0]]), runs, width/kernels.Chunk, width, width)
		return
	}
	dim, keys, values := op.Pitch, shape(0).Width, shape(2).Width
	for first := 0; first < values; first += keys {
		s.call("Delta", "", append(ranges, s.states[op.State], s.tensors[op.Out[0]]),
			runs, keys/dim, first/dim, dim/kernels.Chunk, keys, values, shape(3).Stride(), op.State.Floats)
	}
}
