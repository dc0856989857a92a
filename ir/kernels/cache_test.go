package kernels_test

import (
	"slices"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
)

// cache is the pools of one KV head.
type cache struct {
	Dim, Pages           int
	Keys, Values         []byte
	KeyCodec, ValueCodec kernels.Codec
}

func newCache(s *irtest.Source, dim, pages int, keys, values kernels.Codec) cache {
	return cache{dim, pages, s.Pool(keys, false, dim, pages), s.Pool(values, true, dim, pages), keys, values}
}

// Store returns the arguments for writing one row of x to each slot of a pool.
func (c cache) Store(pool []byte, x []float64, slots []int, stride int) irtest.Args {
	return irtest.Args{
		"x": irtest.Strided(x, c.Dim, stride), "values": irtest.Strided(make([]float64, len(x)), c.Dim, stride), "slots": irtest.Ints(slots...), "pool": pool,
		"tokens": len(slots), "chunks": c.Dim / kernels.Chunk, "stride": stride, "pool_pages": c.Pages,
		"heads": 1, "first_head": 0, "value_limit": float64(c.ValueCodec.Limit()),
	}
}

// Attend returns the arguments for the queries q over these pages, from the position start on. They share one result.
func (c cache) Attend(q []float64, lengths, pages []int, start int, scale float64) irtest.Args {
	return irtest.Args{
		"q": irtest.Strided(q, c.Dim, kernels.Pitch), "lengths": irtest.Ints(lengths...), "table": irtest.Ints(pages...), "keys": c.Keys, "values": c.Values,
		"weights": irtest.Poison(4 * len(lengths) * kernels.WeightPitch), "partial": irtest.Poison(4 * len(lengths) * kernels.Pitch),
		"queries": len(lengths), "pages": len(pages), "first_page": start / kernels.Page, "segment_stride": 0, "fresh": 1,
		"chunks": c.Dim / kernels.Chunk, "pool_pages": c.Pages, "scale": scale, "window": kernels.NoWindow,
	}
}

// mergeArgs returns the arguments for joining each segment's partial results, which have one query for each head.
func mergeArgs(partials [][]byte, dim int) irtest.Args {
	stride := len(partials[0]) / 4
	heads := stride / kernels.Pitch
	return irtest.Args{
		"partial": slices.Concat(partials...), "out": irtest.Poison(4 * heads * dim),
		"tokens": 1, "heads": heads, "segments": len(partials), "chunks": dim / kernels.Chunk, "segment_stride": stride,
	}
}
