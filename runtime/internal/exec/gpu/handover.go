package gpu

import (
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/graph"
)

// handovers is how tensors come from and go to the other devices of a split graph.
type handovers struct {
	mirrors map[hal.Range]hal.Range // in the host's memory, of each buffer that holds such a tensor
	inputs  [][]graph.Tensor        // by stage
}

func (d *gpu) planHandovers(alloc allocator) {
	d.handovers = handovers{mirrors: map[hal.Range]hal.Range{}}
	for stage, op := range d.Staged() {
		if stage == len(d.inputs) {
			d.inputs = append(d.inputs, nil)
		}
		if op.Kind == graph.Input {
			d.inputs[stage] = append(d.inputs[stage], op.Subject())
		}
		if r := d.tensors[op.Subject()]; (op.Kind == graph.Input || op.Kind == graph.Output) && d.mirrors[r].Size == 0 {
			d.mirrors[r] = alloc(r.Size, hal.Staging)
		}
	}
}

func (d *gpu) stages() int { return len(d.inputs) }

// inStage reports whether the present batch is for a stage.
func (d *gpu) inStage(stage int) bool {
	return d.batch.Stage == stage || d.batch.Stage == graph.EveryStage
}

// Output is a row of a mirror.
func (d *gpu) Output(t graph.Tensor, row int) []float32 {
	return view[float32](d.mirrors[d.tensors[t]])[row*d.Shapes[t].Stride():][:d.Shapes[t].Width]
}

// receive fills the mirrors of the present stage's inputs.
func (d *gpu) receive() {
	for _, t := range d.inputs[d.batch.Stage] {
		for row := range d.batch.Rows(d.Shapes[t].Domain) {
			copy(d.Output(t, row), d.batch.Input(t, row))
		}
	}
}

// handOver copies so many rows of an input from its mirror, or of an output to that.
func (s *script) handOver(op graph.Op, rows int) {
	own, size := s.tensors[op.Subject()], 4*rows*s.Shapes[op.Subject()].Stride()
	if op.Kind == graph.Input {
		s.copy(s.mirrors[own], own, size)
	} else {
		s.copy(own, s.mirrors[own], size)
	}
}
