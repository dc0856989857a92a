package irtest

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/crown/crown/internal/half"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// Cache is the pools of one KV head.
type Cache struct {
	Dim, Pages           int
	Keys, Values         []byte
	KeyCodec, ValueCodec kernels.Codec
}

// pool draws tiles that hold what other sequences have left behind.
func (s *Source) pool(c kernels.Codec, values bool, dim, pages int) (data []byte) {
	if c == kernels.F16 {
		return s.Halves(pages * kernels.Page * dim)
	}
	for range pages * dim / kernels.Chunk {
		for range c.TileBytes(false) - 2*kernels.Page {
			data = append(data, byte(s.Uint32()))
		}
		for _, d := range s.Normal(kernels.Page, map[kernels.Codec]float64{kernels.Q8: 1. / 64, kernels.Q4: 1. / 4}[c]) {
			if values {
				data = append(data, Floats(d)...)
			} else {
				data = binary.LittleEndian.AppendUint16(data, half.FromFloat32(float32(d)))
			}
		}
	}
	return data
}

// Cache returns pools in the given codecs.
func (s *Source) Cache(dim, pages int, keys, values kernels.Codec) Cache {
	return Cache{dim, pages, s.pool(keys, false, dim, pages), s.pool(values, true, dim, pages), keys, values}
}

// Store returns the arguments for writing one row of x to each slot of a pool.
func (c Cache) Store(pool []byte, x []float64, slots []int, stride int) Args {
	return Args{
		"x": Strided(x, c.Dim, stride), "values": Strided(make([]float64, len(x)), c.Dim, stride), "slots": Ints(slots...), "pool": pool,
		"tokens": len(slots), "chunks": c.Dim / kernels.Chunk, "stride": stride, "pool_pages": c.Pages,
		"heads": 1, "first_head": 0, "value_limit": float64(c.ValueCodec.Limit()),
	}
}

// Attend returns the arguments for the queries q over the segment that has these pages and starts at start.
func (c Cache) Attend(q []float64, lengths, pages []int, start int, scale float64) Args {
	return Args{
		"q": Strided(q, c.Dim, kernels.Pitch), "lengths": Ints(lengths...), "table": Ints(pages...), "keys": c.Keys, "values": c.Values,
		"weights": Poison(4 * len(lengths) * kernels.WeightPitch), "partial": Poison(4 * len(lengths) * kernels.Pitch),
		"queries": len(lengths), "pages": len(pages), "start": start,
		"chunks": c.Dim / kernels.Chunk, "pool_pages": c.Pages, "scale": scale, "window": kernels.NoWindow,
	}
}

// Coded is a description for one codec.
func Coded(describe func(*ir.Builder, kernels.Codec), c kernels.Codec) func(*ir.Builder) {
	return func(b *ir.Builder) { describe(b, c) }
}

func codecCases(c kernels.Codec) (cases []Case) {
	add := func(name string, describe func(*ir.Builder, kernels.Codec), draw func(T, *Source, kernels.Codec) Args) {
		cases = append(cases, Case{strings.TrimSuffix(name+"/"+c.Tag(), "/"), Coded(describe, c), func(t T, s *Source) Args { return draw(t, s, c) }})
	}
	add("StoreKeys", kernels.StoreKeys, drawStore)
	add("StoreValues", kernels.StoreValues, drawStore)
	add("Attend", kernels.Attend, drawAttend)
	add("Weigh", kernels.Weigh, func(t T, s *Source, c kernels.Codec) Args {
		return Run(t, Build(t, Coded(kernels.Attend, c)), drawAttend(t, s, c))
	})
	return cases
}

// Merge returns the arguments for joining each segment's partial results, which have one query for each head.
func Merge(partials [][]byte, dim int) Args {
	var all []byte
	for _, partial := range partials {
		all = append(all, partial...)
	}
	stride := len(partials[0]) / 4
	heads := stride / kernels.Pitch
	return Args{
		"partial": all, "sinks": Floats(slices.Repeat([]float64{kernels.NoSink}, heads)...), "out": Poison(4 * heads * dim),
		"tokens": 1, "heads": heads, "segments": len(partials), "chunks": dim / kernels.Chunk, "segment_stride": stride,
	}
}

// drawStore keeps quantized values away from the midpoints of codes, where a GPU's division may round the other way.
func drawStore(_ T, s *Source, codec kernels.Codec) Args {
	dim := s.Extent(3, "block") * kernels.Chunk
	c, tokens, heads, skipped := s.Cache(dim, 3, codec, codec), s.Extent(5, "token"), s.Extent(2, "head"), s.IntN(2)
	width := (skipped + heads) * dim
	x, stride := s.Normal(tokens*width, Pick(s, 1e-6, 1, 1e5)), s.Stride(width)
	for block := range slices.Chunk(x, kernels.Chunk) {
		if top := map[kernels.Codec]int{kernels.Q8: 127, kernels.Q4: 8}[codec]; top > 0 {
			d := Pick(s, 0, -0.37, 0.011, 90)
			for i := range block {
				block[i] = d * (float64(s.IntN(2*top-1)-top+1) + 0.8*(s.Float64()-0.5))
			}
			block[s.IntN(len(block))] = d * float64(top)
		}
	}
	a := c.Store(bytes.Repeat(c.Values, heads), x[:dim], s.Perm(c.Pages * kernels.Page)[:tokens], 0)
	a["x"], a["stride"], a["heads"], a["first_head"] = Strided(x, width, stride), stride, heads, skipped
	a["values"] = Strided(s.Normal(len(x), 1), width, stride)
	if codec == kernels.F16 { // a GPU may make any code of an infinite key
		a["value_limit"] = 3.
	}
	return a
}

// AttendBatch returns the case for one shape of heads. Its spans come from different sequences, one of which reaches
// a second segment, and it leaves out the first span, token and KV head.
func AttendBatch(h kernels.Heads) Case {
	describe := func(b *ir.Builder) { kernels.AttendBatch(b, h) }
	return Case{"AttendBatch/" + h.String(), describe, func(_ T, s *Source) Args {
		const pages = 3
		heads, positions, spans, tables := 1+s.IntN(2), []int{0}, []int{0, 1, 0}, []int{0}
		for _, start := range []int{s.IntN(40), kernels.Segment - 1} {
			count := 1 + s.IntN(h.Span)
			spans = append(spans, len(positions), count, len(tables))
			for i := range count {
				positions = append(positions, start+i+1/count) // a lone token is the next segment's first
			}
			for range positions[len(positions)-1]/kernels.Page + 1 {
				tables = append(tables, s.IntN(pages))
			}
		}
		tokens, queryHeads := len(positions)-1, (1+heads)*h.Group
		return Args{
			"q": Floats(s.Normal(len(positions)*queryHeads*h.Dim, Pick(s, 1., 10))...), "positions": Ints(positions...),
			"spans": Ints(spans...), "tables": Ints(tables...), "keys": s.pool(h.Keys, false, h.Dim, heads*pages), "values": s.pool(h.Values, true, h.Dim, heads*pages),
			"partial":    Poison(4 * 2 * tokens * queryHeads * kernels.Pitch),
			"first_span": 1, "span_count": 2, "first_head": 1, "heads": heads, "first_token": 1, "tokens": tokens,
			"query_heads": queryHeads, "segments": 2, "pool_pages": pages, "scale": 1 / math.Sqrt(float64(h.Dim)),
			"window": Pick(s, kernels.NoWindow, 1, 40),
		}
	}}
}

func drawAttend(_ T, s *Source, codec kernels.Codec) Args {
	_, dim := s.chunks("part", "channel")
	pages, start := s.Extent(2, "page", "past", "chunk"), s.IntN(2)*kernels.Segment
	c, lengths := s.Cache(dim, pages+1, codec, codec), make([]int, s.Extent(3, "query", "softmax"))
	for i := range lengths {
		lengths[i] = max(1, start-4+s.IntN(pages*kernels.Page+8))
	}
	a := c.Attend(s.Normal(len(lengths)*dim, Pick(s, 1., 30)), lengths, s.Perm(c.Pages)[:pages], start, 1/math.Sqrt(float64(dim)))
	a["window"] = Pick(s, kernels.NoWindow, 20)
	return a
}

// drawMerge draws positive values throughout, as a mass must be.
func drawMerge(_ T, s *Source) Args {
	_, dim := s.chunks("channel")
	tokens, heads, partials := s.Extent(2, "token"), s.Extent(3, "head"), make([][]byte, s.Extent(4, "segment"))
	for i := range partials {
		values := s.Normal(tokens*heads*kernels.Pitch, Pick(s, 1., 50))
		for j := range values {
			values[j] = math.Abs(values[j])
		}
		partials[i] = Floats(values...)
	}
	a := Merge(partials, dim)
	if a["tokens"], a["heads"] = tokens, heads; s.IntN(2) == 0 {
		a["sinks"] = Floats(s.Normal(heads, 1)...)
	}
	return a
}
