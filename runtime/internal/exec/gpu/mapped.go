package gpu

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/internal/graph"
)

// mapWeights has the device read the weights where they lie: in the file of prepared weights, or where they were repacked.
func (d *gpu) mapWeights(ctx context.Context, mapper hal.Mapper) (err error) {
	layout := fmt.Appendln(nil, "mapped", hal.MapAlignment)
	size := d.eachPart(func(m *graph.Matrix, p *part, _ int) {
		layout = fmt.Appendln(layout, m.Name, m.Count(), p.first, p.rows, m.Columns, repacker(m).Hash)
	})
	var packed []byte
	if file := d.Prepared.Open(ctx, string(layout), size); file != nil {
		packed, d.unmap = file.Data, func() { _ = file.Close() } // it was only read
	} else {
		if packed, err = mmap.Alloc(size); err != nil {
			return fmt.Errorf("%w: %w", hal.ErrOutOfMemory, err)
		}
		d.unmap = func() { _ = mmap.Free(packed) } // which fails only for memory that is not its own
		d.eachPart(func(m *graph.Matrix, p *part, at int) {
			for to, data := range p.pieces(m, stagingBytes) { // so the weights are never resident twice
				if err = cmp.Or(err, ctx.Err()); err == nil {
					err = d.repack(m, data, packed[at+to.Offset:][:to.Size])
				}
			}
		})
		if err != nil {
			return err
		}
		d.Prepared.Save(ctx, string(layout), packed)
	}
	d.eachPart(func(_ *graph.Matrix, p *part, at int) {
		if err != nil {
			return
		}
		if p.Buffer, err = mapper.Map(packed[at:][:roundUp(p.Size, hal.MapAlignment)]); err == nil {
			d.buffers = append(d.buffers, p.Buffer)
		}
	})
	return err
}

// eachPart visits the matrices' parts with their places in the prepared weights, and returns its size.
func (d *gpu) eachPart(visit func(m *graph.Matrix, p *part, at int)) (size int) {
	for _, m := range d.graph.Matrices() {
		for i := range d.weights[m] {
			visit(m, &d.weights[m][i], size)
			size += roundUp(d.weights[m][i].Size, hal.MapAlignment)
		}
	}
	return size
}
