package gpu

import (
	"math/bits"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
)

// wide is how many halves are in the widest load.
const wide = 8

// attendBatch gives a workgroup one segment of one KV head, whose scores never leave shared memory.
func attendBatch(h kernels.Heads) codegen.Schedule {
	a := attendSpans(h)
	if h.Span == 1 {
		a = attendTokens(h)
	}
	grid := codegen.Split{Grid: true}
	a["span"], a["head"], a["segment"] = grid, grid, grid
	a["softmax"], a["lane"] = codegen.Split{Lanes: threads / kernels.Chunk}, codegen.Split{Lanes: kernels.Chunk}
	return codegen.Schedule{Axes: a}
}

// attendTokens splits both sums, so that even one page is many threads' work and all of its loads are in flight together. The
// shares of a sum meet within a subgroup, or else in shared memory, which a large group needs for its scores.
func attendTokens(h kernels.Heads) axes {
	const keys = kernels.Page / wide
	across := min(ceilPower(h.Group), 16)
	channels := min(ceilPower(h.Dim/wide), threads/across)
	depth, past := min(threads/across/keys, ceilPower(h.Dim/wide), 8), threads/across/channels
	if h.Group > 8 {
		depth, past = 1, 1
	}
	return axes{
		"query": {Major: true, Lanes: across, Tile: (h.Group + across - 1) / across},
		"page":  {Major: true, Lanes: min(threads/across/keys/depth, kernels.RoundPages)},
		"key":   {Adjacent: true, Tile: wide, Lanes: keys}, "depth": {Unroll: 8, Lanes: depth},
		"channel": {Adjacent: true, Tile: wide, Lanes: channels}, "past": {Unroll: 8, Lanes: past},
	}
}

// attendSpans gives each thread whole sums, for a tile of queries.
func attendSpans(h kernels.Heads) axes {
	const across, keys = 4, threads / 4 / kernels.RoundPages
	channels := min(1<<bits.TrailingZeros(uint(h.Dim/kernels.Chunk)), wide)
	return axes{
		"query": {Lanes: across, Tile: (h.Span*h.Group + across - 1) / across},
		"page":  {Lanes: kernels.RoundPages},
		"key":   {Adjacent: true, Tile: kernels.Page / keys, Lanes: keys}, "depth": {Unroll: 4},
		"channel": {Adjacent: channels > 1, Tile: channels, Lanes: threads / across}, "past": {Unroll: 4},
	}
}

// mergeBatch gives a workgroup one chunk of a head, and deals the segments out to its threads.
func mergeBatch() axes {
	const channels = kernels.Chunk / 4
	return axes{
		"token": {Grid: true}, "head": {Grid: true},
		"channel": {Grid: true, Adjacent: true, Tile: 4, Lanes: channels}, "segment": {Lanes: threads / channels},
	}
}

// ceilPower is the least power of two that is at least n.
func ceilPower(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }
