package cpu

import (
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// attention is what all layers' attention shares.
type attention struct {
	d        *cpu
	merge    *dispatch.Tunable
	pools    map[*graph.Cache]*pools
	partials []float32 // a bay for each worker, or for each unit that is split by segment
	bay      int       // its size
	spans    []span

	paged    []*graph.Cache // those that are not in rings
	capacity int            // how many of their pages have memory
	memory   [2][]byte      // of those pages, and of the partial results
}

// heads is a worker's copy of the queries that it is working on.
type heads struct {
	q       [kernels.MaxQueries * kernels.Pitch]float32
	weights [kernels.MaxQueries * kernels.WeightPitch]float32
	lengths [kernels.MaxQueries]int32
}

// A span is consecutive tokens of one sequence whose queries go through a KV head together.
type span struct {
	from, to, end int // end is its run's
	pages         []int32
}

const (
	segmentPages = kernels.Segment / kernels.Page
	partialSize  = kernels.MaxQueries * kernels.Pitch // of one segment

	// Fewer units than this for each worker are split by segment.
	unitsToBalance = 8
)

func (a *attention) store(op graph.Op, storeKeys, storeValues *dispatch.Tunable) stage {
	d, dim, p := a.d, op.Cache.Dim, a.pools[op.Cache]
	k, v, valueLimit := d.tensors[op.In[0]], d.tensors[op.In[1]], op.Cache.Values.Limit()
	return func(w *worker, token int) {
		slot := at(d.batch.Slots, token)
		if p.ring {
			slot = at(d.batch.RingSlots, token)
		}
		for head := range op.Cache.Heads { // one by one, as the pools together can outgrow a 32-bit offset
			channel := head * dim
			key, value := at(k.data, token*k.stride+channel), at(v.data, token*v.stride+channel)
			w.call(storeKeys.Selected, kernelsgen.StoreKeys[ptr]{
				X: key, Values: value, Slots: slot, Pool: at(p.keys, head*p.keyBytes),
				Tokens: 1, Heads: 1, Chunks: dim / kernels.Chunk, PoolPages: p.pages, ValueLimit: valueLimit,
			}.Call())
			w.call(storeValues.Selected, kernelsgen.StoreValues[ptr]{
				X: value, Slots: slot, Pool: at(p.values, head*p.valueBytes), Tokens: 1, Heads: 1, Chunks: dim / kernels.Chunk, PoolPages: p.pages,
			}.Call())
		}
	}
}

// A layer's unit is one span and one KV head. With many of those, a worker does all of a unit's segments and merges
// them. With few, as when decoding, the segments are shared out too, and a second job merges them.
type layer struct {
	*attention
	graph.Cache
	op     graph.Op
	pools  *pools
	q, out tensor
	group  int // queries to a token and KV head

	keyKernels, valueKernels *family

	whole, split, join task
	segments           int // the most that a span sees
}

func (a *attention) layer(op graph.Op) *layer {
	l := &layer{attention: a, op: op, Cache: *op.Cache, pools: a.pools[op.Cache], q: a.d.tensors[op.In[0]], out: a.d.tensors[op.Out[0]]}
	l.keyKernels, l.valueKernels = a.d.family("query", kernels.Attend(l.Keys)), a.d.family("query", kernels.AttendValues(l.Values))
	l.group = l.q.Width / l.Dim / l.Heads
	a.d.variants.need(l.keyKernels.fit(l.group))
	a.d.variants.need(l.valueKernels.fit(l.group))
	l.whole = func(w *worker, unit, _ int) {
		l.attend(w, unit, 0, l.segments, w.id)
		l.fold(w, unit, w.id)
	}
	l.split = func(w *worker, from, to int) {
		for from < to {
			unit, segment := from/l.segments, from%l.segments
			n := min(to-from, l.segments-segment)
			l.attend(w, unit, segment, segment+n, unit)
			from += n
		}
	}
	l.join = func(w *worker, from, to int) {
		for unit := from; unit < to; unit++ {
			l.fold(w, unit, unit)
		}
	}
	return l
}

// length is where what a token sees ends.
func (l *layer) length(s span, token int) int {
	if l.Ahead {
		token = s.end - 1
	}
	return int(l.d.batch.Positions[token]) + 1
}

// seen is the first position that a span's first token sees, and how many segments the span sees up to a token.
func (l *layer) seen(s span, token int) (oldest, segments int) {
	oldest = max(l.length(s, s.from)-l.Window, 0)
	return oldest, ceilDiv(l.length(s, token), kernels.Segment) - oldest/kernels.Segment
}

func (l *layer) run() {
	d, step := l.d, kernels.MaxQueries/l.group
	l.spans, l.segments = l.spans[:0], 0
	for _, r := range d.batch.Runs {
		for from := r.From; from < r.To; from += step {
			s := span{from, min(from+step, r.To), r.To, r.Pages}
			if l.pools.ring {
				s.pages = r.Ring
			}
			_, segments := l.seen(s, s.to-1)
			l.spans, l.segments = append(l.spans, s), max(l.segments, segments)
		}
	}
	units := len(l.spans) * l.Heads
	if l.segments == 1 || units >= unitsToBalance*d.threads {
		d.team.run(d.threads, units, 1, l.whole)
		return
	}
	d.team.run(d.threads, units*l.segments, l.segments, l.split)
	d.team.run(d.threads, units, units, l.join)
}

// unit goes head by head, so that one head's cache stays near, and takes the longest spans first.
func (l *layer) unit(i int) (s span, head int) {
	return l.spans[len(l.spans)-1-i%len(l.spans)], i / len(l.spans)
}

// attend writes the partial results of a unit's segments [from, to) to a bay. They count from the first that it sees.
func (l *layer) attend(w *worker, unit, from, to, bay int) {
	s, head := l.unit(unit)
	queries := 0
	for token := s.from; token < s.to; token++ {
		for h := head * l.group; h < (head+1)*l.group; h++ {
			copy(w.heads.q[queries*kernels.Pitch:][:l.Dim], l.q.data[token*l.q.stride+h*l.Dim:])
			w.heads.lengths[queries] = int32(l.length(s, token))
			queries++
		}
	}
	keyKernel, valueKernel := l.keyKernels.tile(l.keyKernels.fit(queries).Selected), l.valueKernels.tile(l.valueKernels.fit(queries).Selected)
	pages := ceilDiv(l.length(s, s.to-1), kernels.Page)
	oldest, segments := l.seen(s, s.to-1)
	for segment := from; segment < min(to, segments); segment++ {
		edge := (oldest/kernels.Segment + segment) * segmentPages
		first, end := max(edge, oldest/kernels.Page), min(edge+segmentPages, pages)
		table, weights, partial := at(s.pages, first), at(w.heads.weights[:], 0), at(l.partials, bay*l.bay+segment*partialSize)
		w.call(keyKernel.Variant, kernelsgen.Attend[ptr]{
			Q: at(w.heads.q[:], 0), Lengths: at(w.heads.lengths[:], 0), Table: table, Keys: at(l.pools.keys, head*l.pools.keyBytes),
			Weights: weights, Partial: partial, Queries: roundUp(queries, keyKernel.size), Pages: end - first, Chunks: l.Dim / kernels.Chunk,
			PoolPages: l.pools.pages, Start: first * kernels.Page, Scale: l.op.Scale, Window: l.Window,
		}.Call())
		w.call(valueKernel.Variant, kernelsgen.AttendValues[ptr]{
			Table: table, Values: at(l.pools.values, head*l.pools.valueBytes), Weights: weights, Partial: partial,
			Queries: roundUp(queries, valueKernel.size), Pages: end - first, Chunks: l.Dim / kernels.Chunk, PoolPages: l.pools.pages,
		}.Call())
	}
}

// fold merges a unit's partial results.
func (l *layer) fold(w *worker, unit, bay int) {
	s, head := l.unit(unit)
	for token := s.from; token < s.to; token++ {
		_, segments := l.seen(s, token)
		w.call(l.merge.Selected, kernelsgen.Merge[ptr]{
			Partial: at(l.partials, bay*l.bay+(token-s.from)*l.group*kernels.Pitch), Sinks: at(l.op.Vector, head*l.group),
			Out: at(l.out.data, token*l.out.stride+head*l.group*l.Dim), Tokens: 1, Heads: l.group, Segments: segments,
			Chunks: l.Dim / kernels.Chunk, SegmentStride: partialSize,
		}.Call())
	}
}

func (l *layer) work() (name string, bytes, macs int64) { return l.d.work(l.op.Name(), l.op) }
