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
	part
	end   int // its run's
	pages []int32
}

const (
	segmentPages = kernels.Segment / kernels.Page
	partialSize  = kernels.MaxQueries * kernels.Pitch // of one segment

	// Fewer units than this for each worker are cut smaller.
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

// A layer's unit is one span and one KV head. With many of those, a worker does all of a unit's segments and merges them. With
// few, as when decoding, the segments are shared out too, and whoever does a unit's last one merges them. If that still leaves
// workers idle, several units share the queries of a KV head.
type layer struct {
	*attention
	graph.Cache
	op     graph.Op
	pools  *pools
	q, out tensor
	next   *feed

	keyKernels, valueKernels *family

	whole, split task
	pending      stripes // each unit's segments
	segments     int     // the most that a span sees
	shares       int     // units to a span and KV head
	group        int     // queries to a token in a unit
}

func (a *attention) layer(op graph.Op, next *feed) *layer {
	l := &layer{attention: a, op: op, Cache: *op.Cache, pools: a.pools[op.Cache], q: a.d.tensors[op.In[0]], out: a.d.tensors[op.Out[0]], next: next}
	l.keyKernels, l.valueKernels = a.d.family("query", kernels.Attend(l.Keys)), a.d.family("query", kernels.AttendValues(l.Values))
	for _, units := range []int{len(a.d.team.workers), l.Heads} { // of a lone token, when it is deep in its text and when not
		l.share(units, len(a.d.team.workers))
		a.d.variants.need(l.keyKernels.fit(l.group))
		a.d.variants.need(l.valueKernels.fit(l.group))
	}
	l.pending.plan(1, l.q.Width/l.Dim, 1) // so that a decode step allocates nothing
	l.whole = func(w *worker, unit, _ int) {
		l.attend(w, unit, 0, l.segments, w.id)
		l.fold(w, unit, w.id)
	}
	l.split = func(w *worker, from, to int) {
		for from < to {
			unit, segment := from/l.segments, from%l.segments
			n := min(to-from, l.segments-segment)
			l.attend(w, unit, segment, segment+n, unit)
			if first, end := l.pending.done(0, from, from+n); first < end {
				l.fold(w, unit, unit)
			}
			from += n
		}
	}
	return l
}

// share cuts each of so many units into the most shares that can all have a worker. Each share reads the keys and values again,
// which is not worth it for a few workers.
func (l *layer) share(units, workers int) {
	queries := l.q.Width / l.Dim / l.Heads
	l.shares = max(min(workers/max(units, 1), queries), 1)
	if workers <= fewThreads {
		l.shares = 1
	}
	for queries%l.shares != 0 {
		l.shares--
	}
	l.group = queries / l.shares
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

func (l *layer) run() { l.d.do(l.plan()) }

func (l *layer) plan() job {
	d, step := l.d, kernels.MaxQueries/(l.group*l.shares)
	l.spans, l.segments = l.spans[:0], 0
	for _, r := range d.batch.Runs {
		for from := r.From; from < r.To; from += step {
			s := span{part{len(l.spans), from, min(from+step, r.To)}, r.To, r.Pages}
			if l.pools.ring {
				s.pages = r.Ring
			}
			_, segments := l.seen(s, s.to-1)
			l.spans, l.segments = append(l.spans, s), max(l.segments, segments)
		}
	}
	l.share(len(l.spans)*l.Heads*l.segments, d.threads)
	l.next.plan(len(d.batch.Tokens), len(l.spans))
	units := len(l.spans) * l.Heads * l.shares
	if l.segments == 1 || units >= unitsToBalance*d.threads {
		return job{units, 1, l.whole}
	}
	l.pending.plan(1, units*l.segments, l.segments)
	return job{units * l.segments, l.segments, l.split}
}

// unit goes head by head, so that one head's cache stays near, and takes the longest spans first. It returns the first of
// the unit's query heads.
func (l *layer) unit(i int) (s span, head, query int) {
	share := i / len(l.spans)
	return l.spans[len(l.spans)-1-i%len(l.spans)], share / l.shares, share * l.group
}

// attend writes the partial results of a unit's segments [from, to) to a bay. They count from the first that it sees.
func (l *layer) attend(w *worker, unit, from, to, bay int) {
	s, head, query := l.unit(unit)
	queries := 0
	for token := s.from; token < s.to; token++ {
		for h := query; h < query+l.group; h++ {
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
	s, _, query := l.unit(unit)
	for token := s.from; token < s.to; token++ {
		_, segments := l.seen(s, token)
		w.call(l.merge.Selected, kernelsgen.Merge[ptr]{
			Partial: at(l.partials, bay*l.bay+(token-s.from)*l.group*kernels.Pitch), Sinks: at(l.op.Vector, query),
			Out: at(l.out.data, token*l.out.stride+query*l.Dim), Tokens: 1, Heads: l.group, Segments: segments,
			Chunks: l.Dim / kernels.Chunk, SegmentStride: partialSize,
		}.Call())
	}
	l.next.done(w, s.part, query*l.Dim, (query+l.group)*l.Dim)
}

func (l *layer) work() (name string, bytes, macs int64) { return l.d.work(l.op.Name(), l.op) }
