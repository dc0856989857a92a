package cpu

import (
	"context"
	"fmt"
	"math"

	"github.com/crown/crown/internal/mmap"
	"github.com/crown/crown/runtime/internal/graph"
)

// unitRows is how many rows of a matrix are one unit of work. Every tile's height divides it, and a repacked matrix
// is padded to it with zeros.
const unitRows = 64

// rowBytes is the size of one row once repacked.
func rowBytes(m *graph.Matrix) int { return m.Blocks() * m.Format.PackedBytes() }

// packedBytes is the size of a matrix, or of one expert's.
func packedBytes(m *graph.Matrix) int { return roundUp(m.Rows, unitRows) * rowBytes(m) }

// loadWeights maps the matrices' prepared image, or else makes it: the repacked matrices, one after another.
func (d *cpu) loadWeights(ctx context.Context, matrices []*graph.Matrix) error {
	size, layout := 0, fmt.Appendln(nil, unitRows)
	for _, m := range matrices {
		if size += m.Count() * packedBytes(m); unitRows*rowBytes(m) > math.MaxInt32/maxTile {
			return fmt.Errorf("tensor %s has %d columns, which is more than the kernels can address", m.Name, m.Columns)
		}
		layout = fmt.Appendln(layout, m.Name, m.Count(), m.Rows, m.Columns, d.variants.best("Repack", m.Format.Name).Hash)
	}
	if d.Memory > 0 && size > d.Memory {
		return fmt.Errorf("the weights need %d MiB of memory, and there are %d MiB: use a smaller model or quantization", ceilDiv(size, 1<<20), d.Memory>>20)
	}
	if d.image = d.Images.Open(ctx, string(layout), size); d.image != nil {
		d.image.Preload()
		d.place(matrices, d.image.Data)
		return nil
	}
	image := allocate[byte](d, mmap.Alloc, size)
	if d.err != nil {
		return fmt.Errorf("the weights need %d MiB: %w", size>>20, d.err)
	}
	d.place(matrices, image)
	for _, m := range matrices {
		for expert := range m.Count() {
			if d.repack(ctx, m, expert); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	d.Images.Save(ctx, string(layout), image)
	return nil
}

func (d *cpu) place(matrices []*graph.Matrix, image []byte) {
	d.packed, d.weights = image, map[*graph.Matrix][]byte{}
	for _, m := range matrices {
		size := m.Count() * packedBytes(m)
		d.weights[m], image = image[:size], image[size:]
	}
}

// repack lets go of the file's pages as it goes, so that the weights are never resident twice.
func (d *cpu) repack(ctx context.Context, m *graph.Matrix, expert int) {
	const stepBytes = 8 << 20
	kernel, from, to := d.variants.best("Repack", m.Format.Name), m.Blocks()*m.Format.Bytes, rowBytes(m)
	data, packed := m.Part(expert, 0, m.Rows), d.weights[m][expert*packedBytes(m):]
	for first, step := 0, roundUp(ceilDiv(stepBytes, from), unitRows); first < m.Rows && ctx.Err() == nil; first += step {
		end := min(first+step, m.Rows)
		d.team.run(d.BatchThreads, ceilDiv(end-first, unitRows), 1, func(w *worker, unit, _ int) {
			row := first + unit*unitRows
			w.call(kernel, buffers{at(data, row*from), at(packed, row*to)}, min(unitRows, end-row), m.Blocks())
		})
		d.Release(data[first*from : end*from])
	}
}
