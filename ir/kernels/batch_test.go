package kernels_test

import (
	"bytes"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
)

// Each result must be what Attend, which is checked against float64, makes of that query and segment alone.
func TestAttendBatchIsAttendForEach(t *testing.T) {
	for seed, h := range []kernels.Heads{{Dim: 32, Group: 1, Span: 1}, {Dim: 64, Group: 3, Span: 1, Keys: kernels.Q4, Values: kernels.Q4}, {Dim: 32, Group: 2, Span: 4}, {Dim: 32, Group: 1, Span: 3}} {
		k := kernels.AttendBatch(h)
		a, window := irtest.Draw(t, k, irtest.NewSource(seed)), []int{kernels.NoWindow, 1, kernels.NoWindow, 40}[seed]
		a["window"] = window
		a = irtest.Run(t, irtest.IR(t, k), a)
		spans, positions, queryHeads := a.Ints("spans"), a.Ints("positions"), a.Int("query_heads")
		tiles, compared := h.Dim/kernels.Chunk*a.Int("pool_pages"), 0
		for span := spans[kernels.SpanWords:]; len(span) > 0; span = span[kernels.SpanWords:] {
			for row := span[0] * queryHeads; row < (span[0]+span[1])*queryHeads; row++ {
				length, head := positions[row/queryHeads]+1, row%queryHeads/h.Group-1
				first := max(positions[span[0]]+1-window, 0) / kernels.Segment
				for start := max(length-window, 0) / kernels.Segment * kernels.Segment; start < length && head >= 0; start += kernels.Segment {
					pools := cache{
						Dim: h.Dim, Pages: a.Int("pool_pages"), KeyCodec: h.Keys, ValueCodec: h.Values,
						Keys: a.Bytes("keys")[head*tiles*h.Keys.TileBytes(false):], Values: a.Bytes("values")[head*tiles*h.Values.TileBytes(true):],
					}
					pages := a.Ints("tables")[span[2]+start/kernels.Page:][:(min(length-start, kernels.Segment)+kernels.Page-1)/kernels.Page]
					alone := pools.Attend(a.Floats("q")[row*h.Dim:][:h.Dim], []int{length}, pages, start, a.Float("scale"))
					alone["window"] = window
					at := (((start/kernels.Segment-first)*a.Int("tokens")-1)*queryHeads + row) * 4 * kernels.Pitch
					if compared++; !bytes.Equal(a.Bytes("partial")[at:][:4*kernels.Pitch], partialOf(t, pools, alone)) {
						t.Fatalf("%+v: row %d differs from position %d on", h, row, start)
					}
				}
			}
		}
		if compared < 2*h.Group {
			t.Errorf("%+v: only %d results were compared", h, compared)
		}
	}
}
