package gpu

import (
	"encoding/binary"
	"slices"
	"strconv"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// heads is the shape of a layer's attention.
type heads struct {
	dim, group, queries, window int
	keys, values                kernels.Codec
}

func (d *gpu) headsOf(op graph.Op) heads {
	queries := d.Shapes[op.In[0]].Width / op.Cache.Dim
	return heads{op.Cache.Dim, queries / op.Cache.Heads, queries, op.Cache.Window, op.Cache.Keys, op.Cache.Values}
}

// A spanning is how a batch is cut up for the layers of one shape.
//
// Every segment of every span is a workgroup, which splits a decode step over its keys. Their partial results can
// outgrow their buffer, so the tokens go in slices, each merged before the next.
type spanning struct {
	heads
	variants [2]catalogue.Entry // for decoding, and for a prompt
	longest  int                // span of the latter
	list     hal.Range

	prompt, segments int
	slices           []slice
}

type slice struct{ firstToken, tokens, firstSpan, spans int }

func (d *gpu) planAttention() {
	for _, op := range d.Ops {
		if op.Kind == graph.Attend && d.spanningOf(op) == nil {
			s := &spanning{heads: d.headsOf(op)}
			shape := kernels.Heads{Dim: s.dim, Group: s.group, Keys: s.keys, Values: s.values}
			s.variants[0], _ = catalogue.Attention(shape, false)
			s.variants[1], s.longest = catalogue.Attention(shape, true)
			d.spans = append(d.spans, s)
		}
	}
}

func (d *gpu) spanningOf(op graph.Op) *spanning {
	if i := slices.IndexFunc(d.spans, func(s *spanning) bool { return s.heads == d.headsOf(op) }); i >= 0 {
		return d.spans[i]
	}
	return nil
}

// sliceStep is what a slice's tokens are a multiple of, so that its share of the output starts aligned.
const sliceStep = hal.Alignment / (4 * kernels.Chunk)

func (h heads) tokenBytes(segments int) int { return 4 * segments * h.queries * kernels.Pitch }

// segmentsOf is the most segments that a span sees, in a sequence of that length.
func (s *spanning) segmentsOf(length int) int {
	return min(ceilDiv(length, kernels.Segment), ceilDiv(s.window+s.longest-2, kernels.Segment)+1)
}

func (d *gpu) partialBytes(limit int) (size int) {
	const enough = 64 << 20
	for _, s := range d.spans {
		token := s.tokenBytes(s.segmentsOf(d.Context))
		size = max(size, min(d.Tokens*token, enough, limit), sliceStep*token)
	}
	return size
}

// cutSpans writes the batch's spans, and makes d.key of all that its steps depend on.
func (d *gpu) cutSpans() {
	b := d.batch
	d.key = d.key[:0]
	note := func(n int) { d.key = binary.AppendUvarint(d.key, uint64(n)) }
	d.key = strconv.AppendBool(d.key, b.Greedy)
	note(len(b.Selected))
	note(len(b.Tokens))
	note(len(b.Runs))
	for _, s := range d.spans {
		s.cut(b, d.partials.Size)
		note(s.segments)
		note(s.prompt)
		for _, part := range s.slices {
			note(part.tokens)
			note(part.spans)
		}
	}
}

func (s *spanning) cut(b *graph.Batch, partialBytes int) {
	const maxGrid = 1<<16 - 1
	s.prompt, s.segments, s.slices = min(len(b.Tokens)-len(b.Runs), 1), s.segmentsOf(int(slices.Max(b.Positions))+1), s.slices[:0]
	room := max(min(partialBytes/s.tokenBytes(s.segments), maxGrid/s.queries)/sliceStep, 1) * sliceStep
	list, spans, table := view[int32](s.list), 0, 0
	for _, r := range b.Runs {
		for token := r.From; token < r.To; spans++ {
			if token%room == 0 {
				s.slices = append(s.slices, slice{firstToken: token, firstSpan: spans})
			}
			n, last := min(r.To-token, s.longest, room-token%room), &s.slices[len(s.slices)-1]
			*(*[kernels.SpanWords]int32)(list[spans*kernels.SpanWords:]) = [...]int32{int32(token), int32(n), int32(table)}
			token, last.tokens, last.spans = token+n, last.tokens+n, last.spans+1
		}
		table += len(r.Pages)
	}
}

func (s *script) attend(op graph.Op, q, out hal.Range) {
	h, positions, tables := s.spanningOf(op), s.positions, s.tables
	if op.Cache.Ahead {
		positions = s.ends
	}
	if s.InRing(op.Cache) {
		tables = s.ringTables
	}
	for _, part := range h.slices {
		bytes, macs := s.Cost(op, s.batch, part.firstToken, part.firstToken+part.tokens)
		for _, p := range s.caches[op.Cache] {
			step := s.call(h.variants[h.prompt].Kernel, kernelsgen.AttendBatch[hal.Range]{
				Q: q, Positions: positions, Spans: h.list, Tables: tables, Keys: p.keys, Values: p.values, Partial: s.partials,
				FirstSpan: part.firstSpan, SpanCount: part.spans, FirstHead: p.first, Heads: p.heads, FirstToken: part.firstToken,
				Tokens: part.tokens, QueryHeads: h.queries, Segments: h.segments, PoolPages: s.PoolPages(op.Cache),
				TablePages: tables.Size / 4, Scale: op.Scale, Window: h.window,
			})
			step.Bytes, step.MACs = bytes/int64(op.Cache.Heads)*int64(p.heads), macs/int64(op.Cache.Heads)*int64(p.heads)
		}
		s.call(kernels.Merge, kernelsgen.Merge[hal.Range]{
			Partial: s.partials, Sinks: s.vectors[&op.Vector[0]], Out: out.From(4 * part.firstToken * h.queries * h.dim),
			Tokens: part.tokens, Heads: h.queries, Segments: h.segments, Chunks: h.dim / kernels.Chunk,
			SegmentStride: part.tokens * h.queries * kernels.Pitch,
		})
	}
}
