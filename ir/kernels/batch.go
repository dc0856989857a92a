package kernels

import (
	"fmt"
	"math"
	"strings"

	"github.com/crown/crown/ir"
)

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
	return name + "_" + h.codecs()
}

func (h Heads) codecs() string { return fmt.Sprintf("k%v_v%v", h.Keys, h.Values) }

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

// AttendBatch is [Attend] for every span, KV head and segment, for a device that wants them all in one call.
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
	partial := b.Output("partial").Tensor(ir.F32, segments.Mul(tokens).Mul(queryHeads), Pitch)
	s := segment{scale: b.Scalar("scale").Mul(math.Log2E), window: b.Size("window")}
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
				edge := oldest.Div(Segment).Add(segment).Mul(SegmentPages)
				seen := edge.Max(oldest.Div(Page))
				firstPage := seen.Min(lastPage)
				s.keys, s.values = keys.of(head), values.of(head)
				s.queries, s.start = count.Mul(h.Group), seen.Mul(Page)
				s.pages = edge.Add(SegmentPages - 1).Min(lastPage).Sub(firstPage).Add(1).Min(SegmentPages)
				s.q = func(query, c ir.Value) ir.Value { return q.At(row(query), c) }
				s.length = func(query ir.Value) ir.Value { return positions.At(token(query)).Add(1) }
				s.page = func(i ir.Value) ir.Value { return tables.At(table.Add(firstPage).Add(i)) }
				result := func(query ir.Value) ir.Value {
					return segment.Mul(tokens).Sub(firstToken).Mul(queryHeads).Add(row(query))
				}
				s.score(b, s.keyFloats(b), func(score, key, query ir.Value) ir.Value { return s.mask(b, taint(b, score, score), key, query) })
				s.softmax(b, func(query, peak, mass ir.Value) {
					partial.Set(peak, result(query), peakAt)
					partial.Set(mass, result(query), massAt)
				})
				s.weigh(b, s.valueFloats(b), func(query, c, sum ir.Value) { partial.Set(sum, result(query), c) })
			})
		})
	})
}
