package cpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/pager"
	"github.com/crown/crown/runtime/internal/weights/prepared"
)

// A store is the experts' weights when they are streamed. It has a table for each mixture, in their order.
type store struct {
	*pager.Cache
	log      io.Writer
	files    map[string]*pager.File // the model's own, and the prepared weights
	file     *pager.File            // those, until they are found damaged
	leftover string                 // their path, if they could not be deleted then
	workers  [pager.Readers]*worker // that repack what comes from the model's own files
	err      error                  // that has ended this pass
}

// streamWeights loads all but the experts. Those come from the prepared weights, the file that a resident model maps.
// Without that, or where it is damaged, they come from the model's own file and are repacked each time, which takes the cores
// from the pass.
func (d *cpu) streamWeights(ctx context.Context, g *graph.Graph) error {
	matrices := g.Matrices()
	layout, size, err := d.describe(matrices)
	if err != nil {
		return err
	}
	dense := slices.DeleteFunc(slices.Clone(matrices), func(m *graph.Matrix) bool { return m.Experts > 0 })
	d.store = &store{log: d.Stream.Log, files: map[string]*pager.File{}}
	tables, err := tablesOf(g, d.sourcePart)
	if err != nil {
		return err
	}
	cache, err := d.cacheSize(tables, totalBytes(dense))
	if err != nil {
		return err
	}
	resident := allocate[byte](d, mmap.Alloc, totalBytes(dense))
	if d.err != nil {
		return fmt.Errorf("the weights beside the experts need %d MiB: %w", totalBytes(dense)>>20, d.err)
	}
	d.place(dense, resident)
	d.packed = nil

	path, sums, err := d.Prepared.Prepare(ctx, layout, size, func(w io.Writer) error { return d.writePrepared(ctx, w, matrices) })
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(d.Stream.Log, "experts will be repacked each time that they are read, which is slow: %v\n", err)
	}
	if path != "" {
		if tables, err = d.openPrepared(g, path, sums); err != nil {
			return err
		}
	}
	if err := d.repackAll(ctx, dense); err != nil {
		return err
	}
	d.store.Cache, err = pager.New(tables, cache, d.Stream.Traffic)
	return err
}

func tablesOf(g *graph.Graph, partOf func(*graph.Matrix) (pager.Part, error)) (tables []pager.Table, _ error) {
	for _, op := range g.Ops {
		if op.Kind != graph.ProjectChosen {
			continue
		}
		t := pager.Table{Experts: op.Matrices[0].Experts}
		for _, m := range op.Matrices {
			part, err := partOf(m)
			if err != nil {
				return nil, err
			}
			t.Parts = append(t.Parts, part)
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// cacheSize by default takes half of what the other weights leave, and leaves the rest to the KV cache and other programs.
func (d *cpu) cacheSize(tables []pager.Table, dense int) (int, error) {
	const blindly = 2 << 30
	least, most := pager.Bounds(tables)
	least = roundUp(least+least/8, 1<<20) // slots for prepared weights are a few blocks larger, which is better not found out after writing it
	size := d.Stream.Cache
	switch {
	case size == 0 && d.Memory == 0:
		size = max(blindly, least)
	case size == 0:
		size = max((d.Memory-dense)/2, least)
	case size < least:
		return 0, fmt.Errorf("--moe-stream-cache is %dM, and this model needs at least %dM", size>>20, least>>20)
	}
	if used := min(size, most); d.Memory > 0 && dense+used > d.Memory {
		advice := "use a smaller --moe-stream-cache"
		if dense+least > d.Memory {
			advice = "use a smaller model or quantization"
		}
		return 0, fmt.Errorf("a cache of %d MiB for the experts and %d MiB of other weights do not fit in %d MiB of memory: %s",
			ceilDiv(used, 1<<20), ceilDiv(dense, 1<<20), d.Memory>>20, advice)
	}
	return size, nil
}

// sourcePart is a matrix as the model's file has it.
func (d *cpu) sourcePart(m *graph.Matrix) (pager.Part, error) {
	const stepBytes = 1 << 20
	s := d.store
	path, offset, ok := d.Stream.Locate(m.Data)
	if !ok {
		return pager.Part{}, errors.New("the model is held in memory, and --moe-stream needs it in a file")
	}
	if s.files[path] == nil {
		f, err := pager.Open(path, true)
		if err != nil {
			return pager.Part{}, err
		}
		s.files[path] = f
	}
	kernel, blocks, from, to := d.variants.best(kernels.Repack(m.Format)), m.Blocks(), m.Blocks()*m.Format.Bytes, rowBytes(m)
	return pager.Part{
		File: s.files[path], Offset: offset, Pitch: int64(m.Pitch), Size: m.Rows * from,
		Step: roundUp(ceilDiv(stepBytes, from), unitRows) * from, Room: packedBytes(m),
		Convert: func(reader int, packed, rows []byte, start int) {
			if s.workers[reader] == nil {
				s.workers[reader] = newWorker(reader)
			}
			s.workers[reader].call(kernel, kernelsgen.Repack[ptr]{File: at(rows, 0), W: at(packed, start/from*to), Rows: len(rows) / from, Blocks: blocks}.Call())
		},
	}, nil
}

// writePrepared holds one step of one matrix at a time.
func (d *cpu) writePrepared(ctx context.Context, w io.Writer, matrices []*graph.Matrix) error {
	fmt.Fprintf(d.Stream.Log, "repacking %d MiB of weights to stream from, which later loads need not do\n", totalBytes(matrices)>>20)
	size := 0
	for _, m := range matrices {
		size = max(size, stepRows(m)*rowBytes(m))
	}
	room, err := mmap.Alloc(size)
	if err != nil {
		return err
	}
	defer func() { _ = mmap.Free(room) }() // which fails only for other memory
	for _, m := range matrices {
		for expert := range m.Count() {
			for first := 0; first < m.Rows; first += stepRows(m) {
				packed := room[:min(stepRows(m), roundUp(m.Rows-first, unitRows))*rowBytes(m)]
				clear(packed)
				if err := d.repack(m, expert, first, packed); err != nil {
					return err
				}
				if _, err := w.Write(packed); err != nil || ctx.Err() != nil {
					return errors.Join(err, ctx.Err())
				}
			}
		}
	}
	return nil
}

// openPrepared returns where the experts are in the prepared weights.
func (d *cpu) openPrepared(g *graph.Graph, path string, sums prepared.Checksums) ([]pager.Table, error) {
	f, err := pager.Open(path, false) // every load sets its time, so it takes the checksums to tell a change
	if err != nil {
		return nil, err
	}
	f.Verify = sums.Verify
	d.store.files[path], d.store.file = f, f
	offsets, offset := map[*graph.Matrix]int64{}, int64(0)
	for _, m := range g.Matrices() {
		offsets[m], offset = offset, offset+int64(m.Count()*packedBytes(m))
	}
	return tablesOf(g, func(m *graph.Matrix) (pager.Part, error) {
		source, err := d.sourcePart(m)
		return pager.Part{File: f, Offset: offsets[m], Pitch: int64(packedBytes(m)), Size: packedBytes(m), Fallback: &source}, err
	})
}

// discardIfDamaged deletes prepared weights once a read of them has failed, so that the next load rebuilds them. The file
// stays open, and its sound experts are still read from it.
func (s *store) discardIfDamaged() {
	if s.file == nil || s.file.Failure() == nil {
		return
	}
	fmt.Fprintf(s.log, "the prepared weights are damaged, so some experts come from the model's own file until the next load rebuilds them: %v\n",
		s.file.Failure())
	if os.Remove(s.file.Name()) != nil {
		s.leftover = s.file.Name()
	}
	s.file = nil
}

func (s *store) close() (err error) {
	if s.Cache != nil {
		err = s.Close()
	}
	s.discardIfDamaged()
	for _, f := range s.files {
		err = errors.Join(err, f.Close())
	}
	if s.leftover != "" {
		_ = os.Remove(s.leftover) // Windows deletes no open file
	}
	return err
}

// failure takes the error that has ended the pass, if one has. The team's is for good, as the weights are gone.
func (d *cpu) failure() error {
	if d.store == nil {
		return d.team.failure()
	}
	d.store.discardIfDamaged()
	if d.store.err == nil {
		return d.team.failure()
	}
	err := graph.PassError{Err: d.store.err}
	d.store.err = nil
	return err
}
