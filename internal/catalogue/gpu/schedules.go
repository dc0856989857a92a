package gpu

import (
	"math/bits"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// threads is the largest workgroup that every Vulkan device runs.
const threads = 128

type axes = map[string]codegen.Split

// rowwise gives a row a workgroup, which reduces it together.
func rowwise() codegen.Schedule {
	return codegen.Schedule{Axes: axes{
		"row":    {Grid: true},
		"lane":   {Lanes: kernels.Chunk},
		"chunk":  {Lanes: threads / kernels.Chunk},
		"column": {Lanes: threads},
	}}
}

func elementwise() codegen.Schedule {
	return codegen.Schedule{Axes: axes{"row": {Grid: true}, "slot": {Grid: true}, "column": {Grid: true, Lanes: threads}}}
}

func itemwise() codegen.Schedule {
	return codegen.Schedule{Axes: axes{"item": {Grid: true, Lanes: threads}}}
}

func route() codegen.Schedule {
	return codegen.Schedule{Axes: axes{"row": {Grid: true}, "lane": {Lanes: kernels.Chunk}, "slot": {Lanes: kernels.Chunk}}}
}

// recurrent gives a thread one channel, or one column of a head's state, for all of a run's tokens.
func recurrent() codegen.Schedule {
	across := codegen.Split{Grid: true, Lanes: 2 * kernels.Chunk}
	return codegen.Schedule{Axes: axes{"run": {Grid: true}, "head": {Grid: true}, "channel": across, "column": across, "depth": {Unroll: 8}}}
}

// chosen is the matmul for few tokens, with a workgroup for each bunch.
func chosen(f quant.Format) codegen.Schedule {
	s := splitK(f, codegen.Split{Lanes: quant.PanelRows}, kernels.Bunch)
	s.Axes["bunch"], s.Axes["token"] = codegen.Split{Grid: true}, codegen.Split{Tile: kernels.Bunch}
	return s
}

func headwise() codegen.Schedule {
	return codegen.Schedule{Axes: axes{"token": {Grid: true}, "head": {Grid: true}, "channel": {Grid: true, Lanes: 2 * kernels.Chunk}}}
}

// angles compensates, because taking multiples of π/2 from a large angle cancels nearly all of a product.
func angles() codegen.Schedule {
	s := headwise()
	s.Compensate = true
	return s
}

func store() codegen.Schedule {
	across := codegen.Split{Lanes: kernels.Chunk}
	return codegen.Schedule{Axes: axes{"token": {Grid: true}, "head": {Grid: true}, "block": {Grid: true}, "lane": across, "channel": across}}
}

// attend runs in one workgroup, as no axis encloses both of its phases.
func attend() codegen.Schedule {
	const queries = threads / kernels.Chunk
	return codegen.Schedule{Axes: axes{
		"key": {Lanes: kernels.Page}, "channel": {Lanes: kernels.Chunk}, "query": {Lanes: queries},
		"softmax": {Lanes: queries}, "lane": {Lanes: kernels.Chunk},
		"depth": {Unroll: 4}, "offset": {Unroll: 4},
	}}
}

// attendBatch gives a workgroup one segment of one KV head, whose scores never leave shared memory. Threads that a few
// queries would leave idle take more pages and channels.
func attendBatch(h kernels.Heads) codegen.Schedule {
	queries := h.Span * h.Group
	across := min(1<<bits.Len(uint(queries-1)), threads/kernels.Chunk)
	return codegen.Schedule{Axes: axes{
		"span": {Grid: true}, "head": {Grid: true}, "segment": {Grid: true},
		"page": {Lanes: threads / kernels.Page / across}, "key": {Lanes: kernels.Page}, "channel": {Lanes: threads / across},
		"query":   {Lanes: across, Tile: min((queries+across-1)/across, 3)},
		"softmax": {Lanes: threads / kernels.Chunk}, "lane": {Lanes: kernels.Chunk},
		"depth": {Unroll: 4}, "offset": {Unroll: 4},
	}}
}

func quantize(form quant.Activation) codegen.Schedule {
	return codegen.Schedule{Axes: axes{
		"token": {Grid: true}, "block": {Grid: true},
		"lane": {Lanes: kernels.Chunk}, "group": {Lanes: threads / form.Group}, "value": {Lanes: form.Group},
	}}
}

func embed(f quant.Format) codegen.Schedule {
	return codegen.Schedule{Axes: axes{
		"token": {Grid: true}, "block": {Grid: true}, "group": {Lanes: threads / f.GroupSize()}, "weight": {Lanes: f.GroupSize()},
	}}
}

func repack() codegen.Schedule {
	return codegen.Schedule{Axes: axes{
		"row": {Grid: true, Lanes: quant.PanelRows}, "block": {Grid: true, Lanes: threads / quant.PanelRows},
	}}
}
