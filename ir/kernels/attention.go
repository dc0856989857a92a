package kernels

import "github.com/crown/crown/ir"

// Attention works on one KV head at a time, whose cache is a pool of f16 pages. A slot is page*Page + offset.
//
//	keys    [page][channel][offset]                          lanes run over positions
//	values  [channel/Chunk][page][offset][channel%Chunk]     lanes run over channels
//
// Neither product needs a sum across lanes. A sequence is cut into segments at fixed positions. [Attend] makes a
// partial result of each, and [Merge] folds those in order, so the bits depend neither on how the segments are shared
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

	scorePitch = Segment + 16

	peakAt = MaxDim     // where a partial result keeps its greatest score
	massAt = MaxDim + 1 // and the sum of its weights
)

func keyAt(dim, page, offset, c ir.Value) ir.Value { return page.Mul(dim).Add(c).Mul(Page).Add(offset) }

func valueAt(slots, slot, c ir.Value) ir.Value {
	return c.Div(Chunk).Mul(slots).Add(slot).Mul(Chunk).Add(c.Rem(Chunk))
}

// StoreKeys writes each token's heads to its int32 slot in their pools of keys, which lie one after another.
func StoreKeys(b *ir.Builder) {
	storeHead(b, func(dim, _, slot, c ir.Value) ir.Value { return keyAt(dim, slot.Div(Page), slot.Rem(Page), c) })
}

// StoreValues is [StoreKeys] for the pool of values.
func StoreValues(b *ir.Builder) {
	storeHead(b, func(_, slots, slot, c ir.Value) ir.Value { return valueAt(slots, slot, c) })
}

// storeHead keeps the cache finite, because a masked position still meets its weight of zero.
func storeHead(b *ir.Builder, place func(dim, slots, slot, c ir.Value) ir.Value) {
	const maxHalf = 65504
	x, slotOf, pool := b.Input("x").Array(ir.F32), b.Input("slots").Array(ir.I32), b.Output("pool").Array(ir.F16)
	tokens, dim, stride, slots := b.Size("tokens"), b.Size("chunks").Mul(Chunk), b.Size("stride"), b.Size("pool_slots")
	heads, firstHead := b.Size("heads"), b.Size("first_head") // of x's heads, those that pool is for
	b.For("token", tokens, func(token ir.Value) {
		b.For("head", heads, func(head ir.Value) {
			b.For("channel", dim, func(c ir.Value) {
				v := x.At(token.Mul(stride).Add(firstHead.Add(head).Mul(dim)).Add(c))
				pool.Set(head.Mul(dim).Mul(slots).Add(place(dim, slots, slotOf.At(token), c)), v.Min(maxHalf).Max(-maxHalf))
			})
		})
	})
}

// Attend writes each query's attention over one segment, not yet normalized, with its peak and mass.
// table lists the segment's pages from the position start on, and a query sees the last window positions below its length;
// table and lengths are int32. Pages that no query sees may be left out at either end, which changes no result.
func Attend(b *ir.Builder) {
	q, lengths, table := b.Input("q").Array(ir.F32), b.Input("lengths").Array(ir.I32), b.Input("table").Array(ir.I32)
	s := segment{keys: b.Input("keys").Array(ir.F16), values: b.Input("values").Array(ir.F16), partial: b.Output("partial").Array(ir.F32)}
	s.queries, s.pages, s.start = b.Size("queries"), b.Size("pages"), b.Size("start")
	s.dim, s.slots, s.scale = b.Size("chunks").Mul(Chunk), b.Size("pool_slots"), b.Scalar("scale")
	s.window = b.Size("window")
	s.scores, s.pool, s.length, s.page = b.Scratch("scores", 4*MaxQueries*scorePitch).Array(ir.F32), b.Int(0), lengths.At, table.At
	s.q = func(query, c ir.Value) ir.Value { return q.At(query.Mul(Pitch).Add(c)) }
	s.result = func(query ir.Value) ir.Value { return query.Mul(Pitch) }
	s.attend(b)
}

// Heads is the shape that an [AttendBatch] is made for.
type Heads struct {
	Dim   int // channels in a head
	Group int // query heads to a KV head
	Span  int // the most tokens that go through a KV head together
}

// SpanWords is the size of a span in int32s: its first token, its number of tokens, and where its sequence's pages
// start in the tables.
const SpanWords = 3

// AttendBatch is [Attend] for every span, KV head and segment, for a device that wants them all in one call.
//
// q is [token, head, channel], and a token sees the window that ends at its position. partial is [segment, token, head]
// for the tokens from first_token on, and a span's segments count from the first that it sees. The pools are those of the
// KV heads from first_head on. A segment outside a token's window gets a result that [Merge] weighs with zero.
func AttendBatch(b *ir.Builder, h Heads) {
	q, positions := b.Input("q").Array(ir.F32), b.Input("positions").Array(ir.I32)
	spans, tables := b.Input("spans").Array(ir.I32), b.Input("tables").Array(ir.I32)
	s := segment{keys: b.Input("keys").Array(ir.F16), values: b.Input("values").Array(ir.F16), partial: b.Output("partial").Array(ir.F32)}
	firstSpan, spanCount, firstHead, heads := b.Size("first_span"), b.Size("span_count"), b.Size("first_head"), b.Size("heads")
	firstToken, tokens, queryHeads, segments := b.Size("first_token"), b.Size("tokens"), b.Size("query_heads"), b.Size("segments")
	s.dim, s.slots, s.scale = b.Int(h.Dim), b.Size("pool_slots"), b.Scalar("scale")
	s.window, s.scores = b.Size("window"), b.Scratch("scores", 4*h.Span*h.Group*scorePitch).Array(ir.F32)

	b.For("span", spanCount, func(span ir.Value) {
		field := func(i int) ir.Value { return spans.At(firstSpan.Add(span).Mul(SpanWords).Add(i)) }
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
				s.queries, s.start, s.pool = count.Mul(h.Group), seen.Mul(Page), head.Mul(h.Dim).Mul(s.slots)
				s.pages = edge.Add(Segment/Page - 1).Min(lastPage).Sub(firstPage).Add(1).Min(Segment / Page)
				s.q = func(query, c ir.Value) ir.Value { return q.At(row(query).Mul(h.Dim).Add(c)) }
				s.length = func(query ir.Value) ir.Value { return positions.At(token(query)).Add(1) }
				s.page = func(i ir.Value) ir.Value { return tables.At(table.Add(firstPage).Add(i)) }
				s.result = func(query ir.Value) ir.Value {
					return segment.Mul(tokens).Sub(firstToken).Mul(queryHeads).Add(row(query)).Mul(Pitch)
				}
				s.attend(b)
			})
		})
	})
}

// segment is some queries, and one segment of one KV head.
type segment struct {
	keys, values, scores, partial ir.Array

	queries, pages, start, dim, slots, scale ir.Value
	window                                   ir.Value
	pool                                     ir.Value // where the head starts in keys and in values

	q              func(query, c ir.Value) ir.Value
	length, result func(query ir.Value) ir.Value // result is where in partial
	page           func(i ir.Value) ir.Value
}

func (s segment) attend(b *ir.Builder) {
	b.For("page", s.pages, func(page ir.Value) {
		b.For("key", Page, func(offset ir.Value) {
			b.For("query", s.queries, func(query ir.Value) {
				dot := b.OrderedDot("depth", s.dim, func(c ir.Value) (_, _ ir.Value) {
					return s.keys.At(s.pool.Add(keyAt(s.dim, s.page(page), offset, c))), s.q(query, c)
				})
				key := page.Mul(Page).Add(offset)
				position, masked := s.start.Add(key), b.Float(lowest)
				score := position.Add(s.window).IfLess(s.length(query), masked, dot.Mul(s.scale))
				s.scores.Set(query.Mul(scorePitch).Add(key), position.IfLess(s.length(query), score, masked))
			})
		})
	})
	b.For("softmax", s.queries, func(query ir.Value) {
		row := query.Mul(scorePitch)
		peak := rowMax(b, s.pages, lowest, func(key ir.Value) ir.Value { return s.scores.At(row.Add(key)) })
		mass := rowSum(b, s.pages, func(key ir.Value) ir.Value {
			w := weight(b, s.scores.At(row.Add(key)), peak)
			s.scores.Set(row.Add(key), w)
			return w
		})
		s.partial.Set(s.result(query).Add(peakAt), peak)
		s.partial.Set(s.result(query).Add(massAt), mass)
	})
	b.For("channel", s.dim, func(c ir.Value) {
		b.For("query", s.queries, func(query ir.Value) {
			sum := b.Accumulate("past", s.pages, b.Float(0), func(page, sum ir.Value) ir.Value {
				return b.Accumulate("offset", Page, sum, func(offset, sum ir.Value) ir.Value {
					v := s.values.At(s.pool.Add(valueAt(s.slots, s.page(page).Mul(Page).Add(offset), c)))
					return v.FMA(s.scores.At(query.Mul(scorePitch).Add(page.Mul(Page)).Add(offset)), sum)
				})
			})
			s.partial.Set(s.result(query).Add(c), sum)
		})
	})
}

// weight is e^(score - peak), or exactly 0 where that is too small to matter, as for a masked position.
func weight(b *ir.Builder, score, peak ir.Value) ir.Value {
	gap := score.Sub(peak)
	return gap.IfLess(-50, b.Float(0), gap.Exp())
}

// Merge folds the partial results of each token's heads, segment by segment, with the online softmax, and writes the
// heads side by side. A head's sink is the score of one more position, whose value is zero.
func Merge(b *ir.Builder) {
	partial, sinks, out := b.Input("partial").Array(ir.F32), b.Input("sinks").Array(ir.F32), b.Output("out").Array(ir.F32)
	tokens, heads, segments := b.Size("tokens"), b.Size("heads"), b.Size("segments")
	dim, stride := b.Size("chunks").Mul(Chunk), b.Size("segment_stride")
	b.For("token", tokens, func(token ir.Value) {
		b.For("head", heads, func(head ir.Value) {
			row := token.Mul(heads).Add(head)
			b.For("channel", dim, func(c ir.Value) {
				sink := []ir.Value{sinks.At(head), b.Float(1), b.Float(0)}
				all := b.Fold("segment", segments, sink, func(segment ir.Value, sofar []ir.Value) []ir.Value {
					peak, mass, sum := sofar[0], sofar[1], sofar[2]
					at := func(i any) ir.Value { return partial.At(segment.Mul(stride).Add(row.Mul(Pitch)).Add(i)) }
					top := peak.Max(at(peakAt))
					old, added := weight(b, peak, top), weight(b, at(peakAt), top)
					return []ir.Value{top, at(massAt).FMA(added, mass.Mul(old)), at(c).FMA(added, sum.Mul(old))}
				})
				out.Set(row.Mul(dim).Add(c), all[2].Div(all[1]))
			})
		})
	})
}
