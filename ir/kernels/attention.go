package kernels

import (
	"fmt"
	"strings"

	"github.com/crown/crown/ir"
)

// Attention works on one KV head at a time. A sequence is cut into segments at fixed positions. [Attend] and [AttendValues] make
// a partial result of each, and [Merge] folds those in order, so the bits depend neither on how the segments are shared
// out nor on which queries go together.
const (
	Page       = Chunk    // positions in a page
	Segment    = 8 * Page // positions in a segment
	MaxDim     = 512      // channels in a head
	MaxQueries = 48       // queries in one call of Attend

	// Pitch is the distance between queries, and between partial results. It is constant so that a tile of queries
	// needs one address, and no power of two so that they fall in different cache sets.
	Pitch = MaxDim + 16

	// NoWindow is the window of attention that sees all of the past.
	NoWindow = 1 << 30
	// NoSink is the sink of a head that has none.
	NoSink = lowest

	// WeightPitch is the distance between queries' weights for a segment.
	WeightPitch = Segment + 16

	peakAt = MaxDim     // where a partial result keeps its greatest score
	massAt = MaxDim + 1 // and the sum of its weights
)

// Attend writes each query's weights for the positions of one segment, not yet normalized, and to its partial result their
// peak and mass.
//
// table lists the segment's pages from the position start on, and a query sees the last window positions below its length.
// Pages that no query sees may be left out at either end, which changes no result.
func Attend(c Codec) *Kernel {
	return forCodec("Attend", c, func(b *ir.Builder) {
		s := oneSegment(b, c, "keys", b.Output)
		q, lengths := b.Input("q").Tensor(ir.F32, ir.Strided(s.queries, Pitch), s.keys.chunks.Mul(Chunk)), b.Input("lengths").Tensor(ir.I32, s.queries)
		s.start, s.scale, s.window = b.Size("start"), b.Scalar("scale"), b.Size("window")
		s.q = func(query, c ir.Value) ir.Value { return q.At(query, c) }
		s.length = func(query ir.Value) ir.Value { return lengths.At(query) }
		if c == Q8 {
			s.score(b, s.keyBytes(b))
		} else {
			s.score(b, s.keyFloats(b))
		}
	})
}

// AttendValues completes the partial results with the sum of the segment's values under the weights that [Attend] wrote.
func AttendValues(c Codec) *Kernel {
	return forCodec("AttendValues", c, func(b *ir.Builder) {
		if s := oneSegment(b, c, "values", b.Input); c == Q8 {
			s.weigh(b, s.valueBytes(b))
		} else {
			s.weigh(b, s.valueFloats(b))
		}
	})
}

func oneSegment(b *ir.Builder, c Codec, side string, weights func(name string) ir.Memory) segment {
	s := segment{queries: b.Size("queries"), pages: b.Size("pages")}
	s.keys = newPool(b, b.Input(side), c, side == "values", 1, b.Size("chunks"), b.Size("pool_pages"))
	table := b.Input("table").Tensor(ir.I32, s.pages).Below(s.keys.pages)
	s.scores = weights("weights").Tensor(ir.F32, ir.Strided(s.queries, WeightPitch), s.pages.Mul(Page))
	s.values, s.partial = s.keys, b.Output("partial").Tensor(ir.F32, s.queries, Pitch)
	s.page = func(i ir.Value) ir.Value { return table.At(i) }
	s.result = func(query ir.Value) ir.Value { return query }
	return s
}

// Heads is the shape that an [AttendBatch] is made for.
type Heads struct {
	Dim   int // channels in a head: whole chunks, up to MaxDim
	Group int // query heads to a KV head
	Span  int // the most tokens that go through a KV head together

	Keys, Values Codec
}

// String is the shape's part in a variant's name.
func (h Heads) String() string {
	name := fmt.Sprintf("%dx%dx%d", h.Span, h.Group, h.Dim)
	if h.Keys == F16 && h.Values == F16 {
		return name
	}
	return fmt.Sprintf("%s_k%v_v%v", name, h.Keys, h.Values)
}

// ParseHeads is the inverse of [Heads.String].
func ParseHeads(name string) (h Heads, ok bool) {
	shape, codecs, _ := strings.Cut(name, "_k")
	keys, values, _ := strings.Cut(codecs, "_v")
	h.Keys, _ = CodecNamed(keys)
	h.Values, _ = CodecNamed(values)
	_, err := fmt.Sscanf(shape, "%dx%dx%d", &h.Span, &h.Group, &h.Dim)
	return h, err == nil && h.String() == name
}

// SpanWords is the size of a span in int32s: its first token, its number of tokens, and where its sequence's pages
// start in the tables.
const SpanWords = 3

// AttendBatch is [Attend] and [AttendValues] for every span, KV head and segment, for a device that wants them all in one call.
// It multiplies in floats whatever the codec.
//
// A token sees the window that ends at its position. partial is for the tokens from first_token on, and a span's segments
// count from the first that it sees. The pools are those of the KV heads from first_head on. A segment outside a token's
// window gets a result that [Merge] weighs with zero.
func AttendBatch(h Heads) *Kernel {
	return declare(Kernel{Name: "AttendBatch", Format: h.String(), Heads: h, Describe: func(b *ir.Builder) { attendBatch(b, h) }})
}

func attendBatch(b *ir.Builder, h Heads) {
	if h.Dim < Chunk || h.Dim > MaxDim || h.Dim%Chunk != 0 || h.Group < 1 || h.Span < 1 {
		b.Failf("heads of %v: want a Span and a Group of at least 1, and a Dim of whole chunks of %d up to %d", h, Chunk, MaxDim)
	}
	firstSpan, spanCount, firstHead, heads := b.Size("first_span"), b.Size("span_count"), b.Size("first_head"), b.Size("heads")
	firstToken, tokens, queryHeads, segments := b.Size("first_token"), b.Size("tokens"), b.Size("query_heads"), b.Size("segments")
	chunks, poolPages, allTokens := b.Int(h.Dim/Chunk), b.Size("pool_pages"), firstToken.Add(tokens)
	q, positions := b.Input("q").Tensor(ir.F32, allTokens.Mul(queryHeads), h.Dim), b.Input("positions").Tensor(ir.I32, allTokens)
	spans := b.Input("spans").Tensor(ir.I32, firstSpan.Add(spanCount), SpanWords)
	tables := b.Input("tables").Tensor(ir.I32, b.Size("table_pages")).Below(poolPages)
	keys := newPool(b, b.Input("keys"), h.Keys, false, heads, chunks, poolPages)
	values := newPool(b, b.Input("values"), h.Values, true, heads, chunks, poolPages)
	s := segment{partial: b.Output("partial").Tensor(ir.F32, segments.Mul(tokens).Mul(queryHeads), Pitch), scale: b.Scalar("scale"), window: b.Size("window")}
	s.scores = b.Scratch("scores", 4*h.Span*h.Group*WeightPitch).Tensor(ir.F32, h.Span*h.Group, WeightPitch)

	b.For("span", spanCount, func(span ir.Value) {
		field := func(i int) ir.Value { return spans.At(firstSpan.Add(span), i) }
		first, count, table := field(0), b.Int(1), field(2)
		if h.Span > 1 {
			count = field(1)
		}
		oldest := positions.At(first).Add(1).Sub(s.window).Max(0)
		lastPage := positions.At(first.Add(count).Sub(1)).Div(Page)
		b.For("head", heads, func(head ir.Value) {
			b.For("segment", segments, func(segment ir.Value) {
				token := func(query ir.Value) ir.Value { return first.Add(query.Div(h.Group)) }
				row := func(query ir.Value) ir.Value {
					return token(query).Mul(queryHeads).Add(firstHead.Add(head).Mul(h.Group)).Add(query.Rem(h.Group))
				}
				edge := oldest.Div(Segment).Add(segment).Mul(Segment / Page)
				seen := edge.Max(oldest.Div(Page))
				firstPage := seen.Min(lastPage)
				s.keys, s.values = keys.of(head), values.of(head)
				s.queries, s.start = count.Mul(h.Group), seen.Mul(Page)
				s.pages = edge.Add(Segment/Page - 1).Min(lastPage).Sub(firstPage).Add(1).Min(Segment / Page)
				s.q = func(query, c ir.Value) ir.Value { return q.At(row(query), c) }
				s.length = func(query ir.Value) ir.Value { return positions.At(token(query)).Add(1) }
				s.page = func(i ir.Value) ir.Value { return tables.At(table.Add(firstPage).Add(i)) }
				s.result = func(query ir.Value) ir.Value {
					return segment.Mul(tokens).Sub(firstToken).Mul(queryHeads).Add(row(query))
				}
				s.score(b, s.keyFloats(b))
				s.weigh(b, s.valueFloats(b))
			})
		})
	})
}

// segment is some queries, and one segment of one KV head.
type segment struct {
	keys, values    pool
	scores, partial ir.Tensor

	queries, pages, start, scale, window ir.Value

	q              func(query, c ir.Value) ir.Value
	length, result func(query ir.Value) ir.Value // result is its row of partial
	page           func(i ir.Value) ir.Value
}

// The two products: of a query with the key at an offset in a page, and of its weights with one channel of the values.
type (
	keyProduct   func(page, offset, query ir.Value) ir.Value
	valueProduct func(c, query ir.Value) ir.Value
)

// keyFloats adds up a key's products in the order of its channels.
func (s segment) keyFloats(b *ir.Builder) keyProduct {
	halves := 1 // only where they differ do they need a loop
	if s.keys.codec == Q4 {
		halves = 2
	}
	return func(page, offset, query ir.Value) ir.Value {
		return b.Accumulate("part", s.keys.chunks, b.Float(0), func(chunk, sum ir.Value) ir.Value {
			return b.Accumulate("half", halves, sum, func(half, sum ir.Value) ir.Value {
				return b.Accumulate("depth", Chunk/halves, sum, func(i, sum ir.Value) ir.Value {
					return s.keys.block(s.page(page), offset, chunk).get(half, i).FMA(s.q(query, chunk.Mul(Chunk).Add(half.Mul(Chunk/2)).Add(i)), sum)
				})
			})
		})
	}
}

func (s segment) score(b *ir.Builder, product keyProduct) {
	b.For("page", s.pages, func(page ir.Value) {
		b.For("key", Page, func(offset ir.Value) {
			b.For("query", s.queries, func(query ir.Value) {
				dot := product(page, offset, query)
				key := page.Mul(Page).Add(offset)
				position, masked := s.start.Add(key), b.Float(lowest)
				score := position.Add(s.window).IfLess(s.length(query), masked, dot.Mul(s.scale))
				s.scores.Set(position.IfLess(s.length(query), score, masked), query, key)
			})
		})
	})
	b.For("softmax", s.queries, func(query ir.Value) {
		peak := rowMax(b, s.pages, lowest, func(key ir.Value) ir.Value { return s.scores.At(query, key) })
		mass := rowSum(b, s.pages, func(key ir.Value) ir.Value {
			w := weight(b, s.scores.At(query, key), peak)
			s.scores.Set(w, query, key)
			return w
		})
		s.partial.Set(peak, s.result(query), peakAt)
		s.partial.Set(mass, s.result(query), massAt)
	})
}

// valueFloats adds up a channel's products in the order of their positions.
func (s segment) valueFloats(b *ir.Builder) valueProduct {
	return func(c, query ir.Value) ir.Value {
		half, i := b.Int(0), c.Rem(Chunk)
		if s.values.codec == Q4 {
			half, i = c.Div(Chunk/2).Rem(2), c.Rem(Chunk/2)
		}
		return b.Accumulate("past", s.pages, b.Float(0), func(page, sum ir.Value) ir.Value {
			return b.Accumulate("offset", Page, sum, func(offset, sum ir.Value) ir.Value {
				v := s.values.block(s.page(page), offset, c.Div(Chunk)).get(half, i)
				return v.FMA(s.scores.At(query, page.Mul(Page).Add(offset)), sum)
			})
		})
	}
}

func (s segment) weigh(b *ir.Builder, product valueProduct) {
	b.For("channel", s.values.chunks.Mul(Chunk), func(c ir.Value) {
		b.For("query", s.queries, func(query ir.Value) { s.partial.Set(product(c, query), s.result(query), c) })
	})
}

// weight is e^(score - peak), or exactly 0 where that is too small to matter, as for a masked position. A score
// that is not finite gives a NaN.
func weight(b *ir.Builder, score, peak ir.Value) ir.Value {
	gap := score.Sub(peak)
	return taint(b, gap.IfLess(-50, b.Float(0), gap.Exp()), gap)
}

// Merge folds the partial results of each token's heads, segment by segment, with the online softmax, and writes the
// heads side by side. A head's sink is the score of one more position, whose value is zero.
var Merge = register("Merge", "", func(b *ir.Builder) {
	tokens, heads, segments, dim := b.Size("tokens"), b.Size("heads"), b.Size("segments"), b.Size("chunks").Mul(Chunk)
	partial := b.Input("partial").Tensor(ir.F32, apart(b, segments, "segment_stride"), tokens, heads, Pitch)
	sinks, out := b.Input("sinks").Tensor(ir.F32, heads), b.Output("out").Tensor(ir.F32, tokens, heads, dim)
	eachChannel(b, tokens, heads, dim, func(token, head, c ir.Value) {
		sink := []ir.Value{sinks.At(head), b.Float(1), b.Float(0)}
		all := b.Fold("segment", segments, sink, func(segment ir.Value, sofar []ir.Value) []ir.Value {
			peak, mass, sum := sofar[0], sofar[1], sofar[2]
			at := func(i any) ir.Value { return partial.At(segment, token, head, i) }
			top := peak.Max(at(peakAt))
			old, added := weight(b, peak, top), weight(b, at(peakAt), top)
			return []ir.Value{top, at(massAt).FMA(added, mass.Mul(old)), at(c).FMA(added, sum.Mul(old))}
		})
		out.Set(all[2].Div(all[1]), token, head, c)
	})
})
