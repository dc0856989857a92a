package convert

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/quantize"
)

// chunkWeights is about how many weights a worker encodes at a time.
const chunkWeights = 1 << 19

// A worker holds the buffers for one chunk of rows.
type worker struct {
	floats  []float32
	encoded []byte
	err     error
}

type workers []worker

func newWorkers() workers { return make(workers, min(cores.Logical(), 32)) }

// stream writes one tensor.
func (ws workers) stream(ctx context.Context, w io.Writer, o output, t gguf.Type) error {
	if o.values != nil {
		return ws.streamPart(ctx, w, o, part{}, t)
	}
	for _, from := range o.parts {
		if err := ws.streamPart(ctx, w, o, from, t); err != nil {
			return err
		}
	}
	return nil
}

// streamPart works in rounds: every worker encodes a chunk, and the chunks are written in order.
func (ws workers) streamPart(ctx context.Context, w io.Writer, o output, from part, t gguf.Type) error {
	rows, cols := o.dims[0], 1
	chunk := rows
	if len(o.dims) > 1 {
		rows, cols = o.dims[1], o.dims[0]
		chunk = max(1, min(chunkWeights/cols, (rows+len(ws)-1)/len(ws)))
	}
	for row := 0; row < rows; {
		if err := ctx.Err(); err != nil {
			return err
		}
		var wg sync.WaitGroup
		first, busy := row, 0
		for ; busy < len(ws) && row < rows; busy++ {
			k, start, n := &ws[busy], row, min(chunk, rows-row)
			wg.Go(func() {
				k.floats = slices.Grow(k.floats[:0], n*cols)[:n*cols]
				k.err = mmap.Guard(func() (err error) {
					o.read(k.floats, from, start, n, cols)
					k.encoded, err = quantize.Append(k.encoded[:0], t, k.floats)
					return err
				})
			})
			row += n
		}
		wg.Wait()
		for _, k := range ws[:busy] {
			if k.err != nil {
				return fmt.Errorf("converting %q: %w", from.source.Name, k.err)
			}
			if _, err := w.Write(k.encoded); err != nil {
				return err
			}
		}
		if o.values == nil && !o.order.Transpose {
			from.source.Release(from.start+first*cols, (row-first)*cols)
		}
	}
	if o.values == nil {
		from.source.Release(from.start, rows*cols)
	}
	return nil
}

// read fills dst with n of the output's rows within one part, from row start on.
func (o output) read(dst []float32, from part, start, n, cols int) {
	switch {
	case o.values != nil:
		copy(dst, o.values[start:])
	case o.order.Transpose:
		column := make([]float32, n)
		for c := range cols {
			from.source.Decode(column, from.start+c*o.dims[1]+start)
			for r, x := range column {
				dst[r*cols+c] = x
			}
		}
	case o.order.Interleave > 0:
		size := o.order.Interleave
		for r := range n {
			head, i := (start+r)/size, (start+r)%size
			from.source.Decode(dst[r*cols:][:cols], from.start+(head*size+i%2*size/2+i/2)*cols)
		}
	default:
		from.source.Decode(dst, from.start+start*cols)
	}
	if o.order.PlusOne {
		for i := range dst {
			dst[i]++
		}
	}
}
