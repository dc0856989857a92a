package gpu

import (
	"sync"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
)

// promptSums is the most running sums that a workgroup keeps in its registers.
const promptSums = 64 * threads

// prompts has what [Target.PromptAttention] has found, since it lowers a kernel to see whether that fits.
var prompts sync.Map

// PromptAttention returns the variant that takes a prompt's attention through the matrix unit, with 64 queries to a workgroup
// or else 32. It reports false if the device has room for neither, or only emulates the unit.
func (t Target) PromptAttention(h kernels.Heads) (Entry, bool) {
	for _, queries := range []int{64, 32} {
		if h.Span = queries / h.Group; h.Span == 0 || h.Queries()*h.Dim > promptSums || t.Software || t.Matrix.K == 0 {
			continue
		}
		e := attendPrompt(h)
		fits, _ := prompts.LoadOrStore([2]any{t.GPU, h}, sync.OnceValue(func() bool {
			k, err := e.Lower(t.GPU, nil)
			return err == nil && k.Workspace() == 0
		}))
		if fits.(func() bool)() {
			return e, true
		}
	}
	return Entry{}, false
}

// attendPrompt gives a workgroup one span of one KV head. Both products are one tile of the matrix unit, and the running sums stay
// in its fragments. Between the products a thread has one share of a query's softmax.
func attendPrompt(h kernels.Heads) Entry {
	const across, team = threads / kernels.Chunk, 8 // a team of threads rounds one query
	product := func(depth int) codegen.Split { return codegen.Split{Dequantize: true, Matrix: true, Stage: depth} }
	return Entry{Kernel: kernels.AttendPrompt(h), Schedule: codegen.Schedule{Axes: axes{
		"span": {Grid: true}, "head": {Grid: true},
		"rounding": {Major: true, Lanes: threads / team}, "lane": {Lanes: team}, "chunk": {Unroll: h.Dim / kernels.Chunk},
		"column": {Adjacent: true, Tile: kernels.Chunk / team, Lanes: team},
		"key":    {Lanes: kernels.Page}, "channel": {Tile: h.Dim / kernels.Chunk, Lanes: kernels.Chunk}, "query": {Tile: h.Queries() / across, Lanes: across},
		"depth": product(h.Dim), "past": product(kernels.Page),
		"softmax": {Lanes: h.Queries()}, "share": {Lanes: h.Shares()}, "edge": {Lanes: h.Shares()},
		"peak": {Unroll: kernels.Page}, "weight": {Unroll: kernels.Page / h.Shares()},
	}}}
}
