package gpu

import (
	"math/bits"
	"slices"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// grouping is where the device sorts a batch's pairs of token and slot by expert; see kernels.Group. The host never
// learns the choices, so a pass's steps still depend on its shape alone.
type grouping struct{ firsts, order hal.Range }

func (d *gpu) planGrouping(alloc allocator) {
	if e := d.Experts; e.Count > 0 {
		d.grouping = grouping{alloc(4*(e.Count+1)*kernels.PairRuns, hal.OnDevice), alloc(4*d.Tokens*e.Used, hal.OnDevice)}
		d.zeroed = append(d.zeroed, d.firsts, d.order)
	}
}

// expertKernel returns the product that suits so many pairs. Up to two for each expert are not worth sorting.
func expertKernel(f quant.Format, pairs, experts int) *kernels.Kernel {
	return kernels.ExpertMatMuls(f)[slices.Index([]bool{pairs <= 2*experts, pairs <= dispatch.FewPairs*experts, true}, true)]
}

// expertTokens is the length of a pass that shows a kernel at its usual work, or 0 if it is none of the experts' products
// or no pass has a use for it.
func (d *gpu) expertTokens(k *kernels.Kernel) int {
	e := d.Experts
	if e.Count == 0 || k.Weights.Name == "" {
		return 0
	}
	few := 1 << (bits.Len(uint(dispatch.FewPairs*e.Count/e.Used)) - 1) // which needs no padding
	for _, tokens := range []int{1, min(few, d.Tokens), min(sureTokens, d.Tokens)} {
		if expertKernel(k.Weights, tokens*e.Used, e.Count) == k {
			return tokens
		}
	}
	return 0
}

func (s *script) projectExperts(op graph.Op, tokens int) {
	const grain, popular = 64, 8 // an expert with up to so many times the mean has a workgroup for each grain of its pairs
	choices, slots := s.tensors[op.In[1]], s.Shapes[op.In[1]]
	pairs, experts := tokens*slots.Width, op.Matrices[0].Experts
	inputs, used, pitch := tokens*s.inputsPerRow(op), slots.Width, slots.Stride()
	grouped := expertKernel(op.Matrices[0].Format, pairs, experts).Signature == "MatMulGrouped"
	if grouped && s.sortedBy != op.In[1] {
		s.call(kernels.Tally, kernelsgen.Tally[hal.Range]{Choices: choices, Firsts: s.firsts, Tokens: tokens, Used: used, Experts: experts, Pitch: pitch})
		s.call(kernels.Group, kernelsgen.Group[hal.Range]{
			Choices: choices, Firsts: s.firsts, Order: s.order, Tokens: tokens, Used: used, Experts: experts, Pitch: pitch,
		})
		s.sortedBy = op.In[1]
	}
	for m, panel := range s.products(op, inputs) {
		for _, p := range s.weights[m.Matrix] {
			out := s.tensors[m.Out].From(4 * p.first)
			var args arguments = kernelsgen.MatMulExperts[hal.Range]{
				Choices: choices, W: p.Range, X: panel, Out: out,
				Tokens: tokens, Used: used, Experts: experts, Pitch: pitch, Rows: p.rows, Blocks: m.Blocks(), Share: pairs / inputs, Stride: m.Rows,
			}
			if grouped {
				args = kernelsgen.MatMulGrouped[hal.Range]{
					Firsts: s.firsts, Order: s.order, W: p.Range, X: panel, Out: out, Slices: ceilDiv(min(tokens, popular*pairs/experts), grain), Grain: grain,
					Tokens: tokens, Used: used, Experts: experts, Rows: p.rows, Blocks: m.Blocks(), Share: pairs / inputs, Stride: m.Rows,
				}
			}
			step := s.call(expertKernel(m.Format, pairs, experts), args)
			step.Bytes, step.MACs = m.Cost(p.rows, pairs)
		}
	}
}
