package gpu

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// results is what the host reads of a pass.
//
// The device lists the first few values of each slice of a row, and the host merges those lists. Whatever the lists lack is no
// greater than the greatest of their last entries, so all above that are exactly the first of the whole row.
type results struct {
	logits, lists hal.Range

	listing        // of the last pass
	fetched []bool // for each of its rows, whether logits has that
	tokens  []int32
	values  []float32 // of those, in the last shortlist
}

// A listing is so many entries from each of so many slices.
type listing struct{ slices, count int }

func (l listing) words() int { return 2 * l.slices * l.count }

// listingFor has one entry for each slice, unless a shortlist is wanted. Then it gives about 100 tokens, and fewer than 40 once in
// 400 rows, if the likeliest fall on the slices at random.
func (d *gpu) listingFor(b *graph.Batch) listing {
	l := listing{ceilDiv(d.Shapes[d.Result].Width, kernels.MaxSlice), 1}
	if b.Shortlist && !b.Greedy {
		return listing{max(l.slices, 64), 6}
	}
	return l
}

func copiesLogits(b *graph.Batch) bool { return !b.Greedy && !b.Shortlist }

func (d *gpu) planResults(alloc allocator) {
	most := d.listingFor(&graph.Batch{Shortlist: true})
	d.logits, d.lists = alloc(d.tensors[d.Result].Size, hal.Staging), alloc(4*d.Selected*most.words(), hal.Staging)
}

// finish adds the steps that bring the results to the host.
func (s *script) finish() {
	shape, logits, rows, l := s.Shapes[s.Result], s.tensors[s.Result], len(s.batch.Selected), s.listingFor(s.batch)
	if rows == 0 {
		return
	}
	s.call(kernels.Shortlist, kernelsgen.Shortlist[hal.Range]{
		X: logits, Out: s.lists.First(4 * rows * l.words()), Rows: rows, Width: shape.Width, Stride: shape.Stride(), Slices: l.slices, Count: l.count,
	})
	if copiesLogits(s.batch) {
		s.copy(logits, s.logits, 4*rows*shape.Stride())
	}
}

// expectResults notes what the present batch will leave, since its caller may reuse the batch before it reads that.
func (d *gpu) expectResults() {
	d.listing, d.fetched = d.listingFor(d.batch), d.fetched[:0]
	for range d.batch.Selected {
		d.fetched = append(d.fetched, copiesLogits(d.batch))
	}
}

// Logits fetches a row that the pass has left on the device.
func (d *gpu) Logits(i int) []float32 {
	shape := d.Shapes[d.Result]
	if i < len(d.fetched) && !d.fetched[i] && !d.fetch(i) {
		return nil
	}
	return view[float32](d.logits)[i*shape.Stride():][:shape.Width]
}

func (d *gpu) fetch(row int) bool {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	size := 4 * d.Shapes[d.Result].Stride()
	of := func(r hal.Range) hal.Range { return r.From(row * size).First(size) }
	err := hal.RunOnce(d.driver, []hal.Step{{Ranges: []hal.Range{of(d.tensors[d.Result]), of(d.logits)}}}, nil)
	if !leavesSound(err) {
		d.fail(err)
	}
	d.fetched[row] = err == nil
	return err == nil
}

// leavesSound reports whether the device can go on after an error.
func leavesSound(err error) bool {
	return errors.Is(err, hal.ErrOutOfMemory) || errors.Is(err, hal.ErrInterrupted)
}

// An entry is as [kernels.Shortlist] writes it.
type entry struct {
	token int32
	value float32
}

func (d *gpu) listed(row int) []entry {
	n := d.slices * d.count
	return view[entry](d.lists)[row*n:][:n]
}

func (d *gpu) Best(i int) int32 {
	best := slices.MaxFunc(d.listed(i), func(a, b entry) int { return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(b.token, a.token)) })
	if !(best.value < kernels.Unbounded) {
		return kernels.NotFinite
	}
	return min(best.token, int32(d.Shapes[d.Result].Width-1))
}

func (d *gpu) Shortlist(i int) (tokens []int32, logits []float32) {
	entries, bar := d.listed(i), float32(-math.MaxFloat32)
	for list := range slices.Chunk(entries, d.count) {
		bar = max(bar, list[d.count-1].value)
	}
	d.tokens, d.values = d.tokens[:0], d.values[:0]
	for _, e := range entries {
		if e.value > bar {
			d.tokens, d.values = append(d.tokens, e.token), append(d.values, e.value)
		}
	}
	return d.tokens, d.values
}
