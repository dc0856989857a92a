package cpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/pager"
	"github.com/crown/crown/runtime/internal/weights/prepared"
)

// A store is the experts' weights when they are streamed. It has a table for each mixture, in their order.
type store struct {
	*pager.Cache
	log      io.Writer
	files    map[string]*pager.File  // the model's own, and the prepared weights
	file     *pager.File             // those, until they are found damaged
	leftover string                  // their path, if they could not be deleted then
	bytes    int                     // of the cache
	args     [pager.Readers]abi.Args // for repacking what comes from the model's own files
	err      error                   // that has ended this pass
	tokens   int                     // of the pass, until it ends
}

// endPass does nothing without a store or a pass.
func (s *store) endPass() {
	if s != nil && s.tokens > 0 {
		s.EndPass(s.tokens)
		s.tokens = 0
	}
}

// streamExperts sets up the store. Experts come from the prepared weights, the file that a resident model maps. Without that,
// or where it is damaged, they come from the model's own file and are repacked each time, which takes the cores from the pass.
func (d *cpu) streamExperts(ctx context.Context) error {
	layout, size, err := d.describe(d.Matrices)
	if err != nil {
		return err
	}
	d.store = &store{log: d.Stream.Log, files: map[string]*pager.File{}}
	tables, err := d.tables(d.sourcePart)
	if err != nil {
		return err
	}
	cache, err := d.cacheSize(tables, totalBytes(withoutExperts(d.device.weights.Missing(d.Matrices))))
	if err != nil {
		return err
	}
	path, sums, err := d.Prepared.Prepare(ctx, layout, size, func(w io.Writer) error { return d.writePrepared(ctx, w) })
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(d.Stream.Log, "experts will be repacked each time that they are read, which is slow: %v\n", err)
	}
	if path != "" {
		if tables, err = d.openPrepared(path, sums); err != nil {
			return err
		}
	}
	_, most := pager.Bounds(tables)
	d.store.bytes = min(cache, most)
	d.device.cached += d.store.bytes
	d.store.Cache, err = pager.New(tables, cache, d.Stream.Traffic)
	return err
}

func (d *cpu) tables(partOf func(*graph.Matrix) (pager.Part, error)) (tables []pager.Table, _ error) {
	for _, op := range d.Ops {
		if op.Kind != graph.ProjectExperts {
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
	size, free := d.Stream.Cache, d.device.free()
	switch {
	case size == 0 && d.device.memory == 0:
		size = max(blindly, least)
	case size == 0:
		size = max((free-dense)/2, least)
	case size < least:
		return 0, fmt.Errorf("--moe-stream-cache is %dM, and this model needs at least %dM", size>>20, least>>20)
	}
	if used := min(size, most); dense+used > free {
		advice := "use a smaller --moe-stream-cache"
		if dense+least > free {
			advice = "use a smaller model or quantization"
		}
		return 0, fmt.Errorf("a cache of %d MiB for the experts and %d MiB of other weights do not fit in %d MiB of memory: %s",
			ceilDiv(used, 1<<20), ceilDiv(dense, 1<<20), free>>20, advice)
	}
	return size, nil
}

// sourcePart is a matrix as the model's file has it.
func (d *cpu) sourcePart(m *graph.Matrix) (pager.Part, error) {
	const stepBytes = 1 << 20
	s := d.store
	path, offset, ok := mmap.Locate(m.Data)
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
	kernel, from, to := d.variants.only(kernels.Repack(m.Format)), m.Blocks()*m.Format.Bytes, m.RowBytes()
	return pager.Part{
		File: s.files[path], Offset: offset, Pitch: int64(m.Pitch), Size: m.Rows * from,
		Step: roundUp(ceilDiv(stepBytes, from), unitRows) * from, Room: packedBytes(m),
		Convert: func(reader int, packed, rows []byte, start int) {
			m.Repack(kernel, &s.args[reader], rows, packed[start/from*to:])
		},
	}, nil
}

// writePrepared holds one piece at a time.
func (d *cpu) writePrepared(ctx context.Context, w io.Writer) error {
	fmt.Fprintf(d.Stream.Log, "repacking %d MiB of weights to stream from, which later loads need not do\n", totalBytes(d.Matrices)>>20)
	size := graph.PieceBytes
	for _, m := range d.Matrices {
		size = max(size, unitRows*m.RowBytes())
	}
	room, err := mmap.Alloc(size)
	if err != nil {
		return err
	}
	defer func() { _ = mmap.Free(room) }() // which fails only for other memory
	return d.eachPiece(ctx, d.Matrices, func(kernel *abi.Variant, piece graph.Piece) error {
		if err := d.Repack(kernel, piece, room); err != nil {
			return err
		}
		_, err := w.Write(room[:piece.Size])
		return err
	})
}

// openPrepared returns where the experts are in the prepared weights.
func (d *cpu) openPrepared(path string, sums prepared.Checksums) ([]pager.Table, error) {
	f, err := pager.Open(path, false) // every load sets its time, so it takes the checksums to tell a change
	if err != nil {
		return nil, err
	}
	f.Verify = sums.Verify
	d.store.files[path], d.store.file = f, f
	offsets, offset := map[*graph.Matrix]int64{}, int64(0)
	for _, m := range d.Matrices {
		offsets[m], offset = offset, offset+int64(m.Count()*packedBytes(m))
	}
	return d.tables(func(m *graph.Matrix) (pager.Part, error) {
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
