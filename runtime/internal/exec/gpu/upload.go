package gpu

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

const stagingBytes = 8 << 20

// An uploader fills a staging buffer, and has the device copy from it whenever it is full.
type uploader struct {
	driver      hal.Driver
	whole, free hal.Range
	steps       []hal.Step
}

// room returns staging memory whose contents will go to a range. They are undefined at first.
func (u *uploader) room(to hal.Range) ([]byte, error) {
	if to.Size > u.free.Size {
		if err := u.flush(); err != nil {
			return nil, err
		}
	}
	from := u.free.First(to.Size)
	u.steps, u.free = append(u.steps, hal.Step{Ranges: []hal.Range{from, to}}), u.free.From(to.Size)
	return from.Bytes(), nil
}

func (u *uploader) flush() error {
	steps := u.steps
	u.steps, u.free = nil, u.whole
	return hal.RunOnce(u.driver, steps, nil)
}

// upload repacks the weights on the host, with the kernel that the CPU uses, since the layout is the same.
func (d *gpu) upload(ctx context.Context) error {
	matrices, size := d.graph.Matrices(), stagingBytes
	for _, m := range matrices {
		size = max(size, quant.PanelRows*rowBytes(m))
	}
	for _, r := range d.vectors {
		size = max(size, r.Size)
	}
	staging, err := d.driver.Alloc(size, hal.Staging)
	if err != nil {
		return err
	}
	defer staging.Close()
	u := uploader{driver: d.driver, whole: hal.Range{Buffer: staging, Size: size}, free: hal.Range{Buffer: staging, Size: size}}
	for _, r := range d.zeroed {
		u.steps = append(u.steps, hal.Step{Ranges: []hal.Range{r}})
	}
	for first, r := range d.vectors {
		room, err := u.room(r)
		if err != nil {
			return err
		}
		copy(room, unsafe.Slice((*byte)(unsafe.Pointer(first)), r.Size))
	}
	if mapper, ok := d.driver.(hal.Mapper); ok {
		return cmp.Or(u.flush(), d.mapWeights(ctx, mapper))
	}
	for _, m := range matrices {
		for _, p := range d.weights[m] {
			u.steps = append(u.steps, hal.Step{Ranges: []hal.Range{p.From(p.Size - quant.PanelRows*rowBytes(m))}})
			for to, data := range p.pieces(m, size) {
				room, err := u.room(to)
				if err != nil || ctx.Err() != nil {
					return cmp.Or(err, ctx.Err())
				}
				if err := d.repack(m, data, room); err != nil {
					return err
				}
			}
		}
	}
	return u.flush()
}

func repacker(m *graph.Matrix) abi.Variant {
	all := kernelsgen.Variants()
	return all[slices.IndexFunc(all, func(v abi.Variant) bool { return v.Kernel == "Repack" && v.Format == m.Format.Name })]
}

func (d *gpu) repack(m *graph.Matrix, from, to []byte) error {
	kernel, size := repacker(m), m.Blocks()*m.Format.Bytes
	rows := len(from) / size
	share := roundUp(ceilDiv(rows, d.BatchThreads), quant.PanelRows)
	clear(to[rows/quant.PanelRows*quant.PanelRows*rowBytes(m):])
	var group sync.WaitGroup
	errs := make([]error, d.BatchThreads)
	for row := 0; row < rows; row += share {
		group.Go(func() {
			call := kernelsgen.Repack[unsafe.Pointer]{
				File: unsafe.Pointer(&from[row*size]), W: unsafe.Pointer(&to[row*rowBytes(m)]), Rows: min(share, rows-row), Blocks: m.Blocks(),
			}.Call()
			errs[row/share] = mmap.Guard(func() error { kernel.Invoke(new(abi.Args), call); return nil })
		})
	}
	group.Wait()
	d.Release(from)
	return cmp.Or(errs...)
}

// pieces cuts a part into runs of whole panels, of about so many bytes, and yields each with its data in the file.
func (p part) pieces(m *graph.Matrix, bytes int) iter.Seq2[hal.Range, []byte] {
	return func(yield func(hal.Range, []byte) bool) {
		step, at := max(bytes/rowBytes(m)/quant.PanelRows, 1)*quant.PanelRows, 0
		for expert := range m.Count() {
			for row := 0; row < p.rows; row += step {
				rows := min(step, p.rows-row)
				to := p.From(at).First(roundUp(rows, quant.PanelRows) * rowBytes(m))
				if at += to.Size; !yield(to, m.Part(expert, p.first+row, rows)) {
					return
				}
			}
		}
	}
}
