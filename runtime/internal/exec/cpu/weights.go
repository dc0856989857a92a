package cpu

import (
	"context"
	"fmt"
	"math"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// unitRows is how many rows of a matrix are one unit of work. Every tile's height divides it, and a repacked matrix
// is padded to it with zeros.
const unitRows = 64

// rowBytes is the size of one row once repacked.
func rowBytes(m *graph.Matrix) int { return m.Blocks() * m.Format.PackedBytes() }

// packedBytes is the size of a matrix, or of one expert's.
func packedBytes(m *graph.Matrix) int { return roundUp(m.Rows, unitRows) * rowBytes(m) }

func totalBytes(matrices []*graph.Matrix) (size int) {
	for _, m := range matrices {
		size += m.Count() * packedBytes(m)
	}
	return size
}

// describe returns the layout and size of the prepared weights: the repacked matrices, one after another.
func (d *cpu) describe(matrices []*graph.Matrix) (layout string, size int, _ error) {
	text := fmt.Appendln(nil, unitRows)
	for _, m := range matrices {
		if unitRows*rowBytes(m) > math.MaxInt32/maxTile {
			return "", 0, fmt.Errorf("tensor %s has %d columns, which is more than the kernels can address", m.Name, m.Columns)
		}
		text = fmt.Appendln(text, m.Name, m.Count(), m.Rows, m.Columns, d.variants.best(kernels.Repack(m.Format)).Hash)
	}
	return string(text), totalBytes(matrices), nil
}

// loadWeights maps the graph's prepared weights, or else makes them.
func (d *cpu) loadWeights(ctx context.Context, g *graph.Graph) error {
	matrices := g.Matrices()
	layout, size, err := d.describe(matrices)
	if err != nil {
		return err
	}
	if advice := "use a smaller model or quantization"; d.Memory > 0 && size > d.Memory {
		if g.HasExperts() {
			advice = "leave the experts on disk with --moe-stream, or " + advice
		}
		return fmt.Errorf("the weights need %d MiB of memory, and there are %d MiB: %s", ceilDiv(size, 1<<20), d.Memory>>20, advice)
	}
	if d.mapped = d.Prepared.Open(ctx, layout, size); d.mapped != nil {
		d.place(matrices, d.mapped.Data)
		return nil
	}
	packed := allocate[byte](d, mmap.Alloc, size)
	if d.err != nil {
		return fmt.Errorf("the weights need %d MiB: %w", size>>20, d.err)
	}
	d.place(matrices, packed)
	if err := d.repackAll(ctx, matrices); err != nil {
		return err
	}
	d.Prepared.Save(ctx, layout, packed)
	return nil
}

func (d *cpu) place(matrices []*graph.Matrix, packed []byte) {
	d.packed, d.weights = packed, map[*graph.Matrix][]byte{}
	for _, m := range matrices {
		size := m.Count() * packedBytes(m)
		d.weights[m], packed = packed[:size], packed[size:]
	}
}

// repackAll fills the matrices' places.
func (d *cpu) repackAll(ctx context.Context, matrices []*graph.Matrix) error {
	for _, m := range matrices {
		for expert := range m.Count() {
			for first := 0; first < m.Rows && ctx.Err() == nil; first += stepRows(m) {
				if err := d.repack(m, expert, first, d.weights[m][expert*packedBytes(m)+first*rowBytes(m):]); err != nil {
					return err
				}
			}
		}
	}
	return ctx.Err()
}

// stepRows is how many rows are repacked at a time.
func stepRows(m *graph.Matrix) int {
	const stepBytes = 8 << 20
	return roundUp(ceilDiv(stepBytes, m.Blocks()*m.Format.Bytes), unitRows)
}

// repack does one step, and lets go of the file's pages, so that the weights are never resident twice. That includes
// earlier pages, which the system maps again as the neighbours of later ones.
func (d *cpu) repack(m *graph.Matrix, expert, first int, packed []byte) error {
	kernel, from, to := d.variants.best(kernels.Repack(m.Format)), m.Blocks()*m.Format.Bytes, rowBytes(m)
	rows := min(stepRows(m), m.Rows-first)
	data := m.Part(expert, first, rows)
	d.team.run(d.BatchThreads, ceilDiv(rows, unitRows), 1, func(w *worker, unit, _ int) {
		row := unit * unitRows
		w.call(kernel, kernelsgen.Repack[ptr]{File: at(data, row*from), W: at(packed, row*to), Rows: min(unitRows, rows-row), Blocks: m.Blocks()}.Call())
	})
	d.Release(m.Data[:expert*m.Pitch+(first+rows)*from])
	return d.team.failure()
}
