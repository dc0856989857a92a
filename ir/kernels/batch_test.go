package kernels_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
)

// The segments run from one that takes several rounds to more than there are pages.
func TestAttendBatchMergesToPlainAttention(t *testing.T) {
	const length, scale = 300, 0.2
	for seed, c := range []struct {
		kernels.Heads
		window, segments int
		sink             float64
	}{
		{kernels.Heads{Dim: 32, Group: 1, Span: 1}, kernels.NoWindow, 1, kernels.NoSink},
		{kernels.Heads{Dim: 64, Group: 3, Span: 1, Keys: kernels.Q4, Values: kernels.Q4}, 1, 2, kernels.NoSink},
		{kernels.Heads{Dim: 64, Group: 2, Span: 1, Keys: kernels.Q8, Values: kernels.Q8}, 200, 3, 2},
		{kernels.Heads{Dim: 32, Group: 2, Span: 4}, kernels.NoWindow, 16, 2},
		{kernels.Heads{Dim: 32, Group: 1, Span: 3}, 12, 2, kernels.NoSink},
	} {
		s, rows := irtest.NewSource(seed), c.Span*c.Group
		seq := storeAs(t, s, c.Dim, s.Normal(length*c.Dim, 1), s.Normal(length*c.Dim, 1), c.Keys, c.Values)
		q, positions := s.Normal(rows*c.Dim, 1), []int{length - 4, length - 3, length - 2, length - 1}[4-c.Span:]
		partial := irtest.Run(t, irtest.IR(t, kernels.AttendBatch(c.Heads)), irtest.Args{
			"q": irtest.Floats(q...), "positions": irtest.Ints(positions...), "spans": irtest.Ints(0, c.Span, 0, 0, 0, 0), "tables": irtest.Ints(seq.pages...),
			"keys": seq.cache.Keys, "values": seq.cache.Values, "partial": irtest.Poison(4 * rows * c.segments * kernels.PartialFloats(c.Dim)),
			"first_span": 0, "span_count": 2, "first_head": 0, "heads": 1, "tokens": c.Span, "query_heads": c.Group, "segments": c.segments,
			"pool_pages": seq.cache.Pages, "table_pages": len(seq.pages), "scale": scale, "window": c.window,
		}).Bytes("partial")
		got := irtest.Run(t, irtest.IR(t, kernels.MergeBatch), irtest.Args{
			"partial": partial, "sinks": irtest.Floats(slices.Repeat([]float64{c.sink}, c.Group)...), "out": irtest.Poison(4 * len(q)),
			"tokens": c.Span, "heads": c.Group, "segments": c.segments, "chunks": c.Dim / kernels.Chunk,
		}).Floats("out")

		seq.window, seq.sink = c.window, c.sink
		seq.cache.KeyCodec, seq.cache.ValueCodec = kernels.F16, kernels.F16 // so that plain rounds no query or weight
		for row := range rows {
			want := seq.plain(q[row*c.Dim:][:c.Dim], positions[row/c.Group]+1, scale)
			checkAll(t, c.String(), got[row*c.Dim:], want, 64*ulp)
		}
	}
}

// Queries far outside the range of f16 are rounded as well as any.
func TestAttendPromptIsPlainAttention(t *testing.T) {
	const length = 100
	for seed, c := range []struct {
		kernels.Heads
		tokens, window int
		sink, size     float64
	}{
		{kernels.Heads{Dim: 32, Group: 4, Span: 16}, 16, kernels.NoWindow, kernels.NoSink, 1},
		{kernels.Heads{Dim: 64, Group: 3, Span: 10, Keys: kernels.Q4, Values: kernels.Q4}, 7, 1, kernels.NoSink, 1e7},
		{kernels.Heads{Dim: 64, Group: 1, Span: 64, Keys: kernels.Q8, Values: kernels.Q8}, 50, 20, 2, 1e-7},
	} {
		s, rows, scale := irtest.NewSource(seed), c.tokens*c.Group, 0.2/c.size
		seq := storeAs(t, s, c.Dim, s.Normal(length*c.Dim, 1), s.Normal(length*c.Dim, 1), c.Keys, c.Values)
		q, positions := s.Normal(rows*c.Dim, c.size), []int(nil)
		for i := range c.tokens {
			positions = append(positions, length-c.tokens+i)
		}
		got := irtest.Run(t, irtest.IR(t, kernels.AttendPrompt(c.Heads)), irtest.Args{
			"q": irtest.Floats(q...), "positions": irtest.Ints(positions...), "spans": irtest.Ints(0, c.tokens, 0, 0, 0, 0), "tables": irtest.Ints(seq.pages...),
			"keys": seq.cache.Keys, "values": seq.cache.Values, "sinks": irtest.Floats(slices.Repeat([]float64{c.sink}, c.Group)...), "out": irtest.Poison(4 * len(q)),
			"first_span": 0, "span_count": 2, "first_head": 0, "heads": 1, "tokens": c.tokens, "query_heads": c.Group,
			"pool_pages": seq.cache.Pages, "table_pages": len(seq.pages), "scale": scale, "window": c.window,
		}).Floats("out")

		seq.window, seq.sink = c.window, c.sink
		seq.cache.KeyCodec, seq.cache.ValueCodec = kernels.F16, kernels.F16
		for row := range rows {
			checkAll(t, c.String(), got[row*c.Dim:], seq.plain(q[row*c.Dim:][:c.Dim], positions[row/c.Group]+1, scale), 0x1p-9) // a few roundings to f16
		}
	}
}
