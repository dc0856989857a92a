package gpu

import (
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// grouping is where the device sorts a batch's pairs of token and slot by expert; see kernels.Group. The host never
// learns the choices, so a pass's steps still depend on its shape alone.
type grouping struct{ tallies, places, order, sorted hal.Range }

// tiles is the most that so many pairs can fill.
func tiles(pairs, experts int) int {
	return (pairs + min(experts, pairs)*(kernels.ExpertTile-1)) / kernels.ExpertTile
}

// groups reports whether experts have enough pairs to be worth sorting them.
func groups(pairs, experts int) bool { return pairs > 2*experts }

func (d *gpu) planGrouping(alloc allocator) {
	experts, pairs, rows := d.Experts.Count, d.Tokens*d.Experts.Used, d.Experts.Rows
	if places := tiles(pairs, experts) * kernels.ExpertTile; experts > 0 {
		d.grouping = grouping{
			alloc(4*experts, hal.OnDevice), alloc(4*pairs, hal.OnDevice),
			alloc(4*places, hal.OnDevice), alloc(4*places*rows, hal.OnDevice),
		}
		d.zeroed = append(d.zeroed, d.order)
	}
}

func (s *script) projectExperts(op graph.Op, tokens int) {
	choices, slots := s.tensors[op.In[1]], s.Shapes[op.In[1]]
	pairs, experts := tokens*slots.Width, op.Matrices[0].Experts
	inputs, grouped := tokens*s.inputsPerRow(op), groups(pairs, experts)
	used, pitch, count := slots.Width, slots.Stride(), tiles(pairs, experts)
	if grouped && s.sortedBy != op.In[1] {
		s.call(kernels.Tally, kernelsgen.Tally[hal.Range]{Choices: choices, Tallies: s.tallies, Tokens: tokens, Used: used, Experts: experts, Pitch: pitch})
		s.call(kernels.Group, kernelsgen.Group[hal.Range]{
			Choices: choices, Tallies: s.tallies, Places: s.places, Order: s.order,
			Tokens: tokens, Used: used, Experts: experts, Pitch: pitch, Tiles: count,
		})
		s.sortedBy = op.In[1]
	}
	for m, panel := range s.products(op, inputs) {
		out := s.tensors[m.Out]
		for _, p := range s.weights[m.Matrix] {
			var args arguments = kernelsgen.MatMulExperts[hal.Range]{
				Choices: choices, W: p.Range, X: panel, Out: out.From(4 * p.first),
				Tokens: tokens, Used: used, Experts: experts, Pitch: pitch, Rows: p.rows, Blocks: m.Blocks(), Share: pairs / inputs, Stride: m.Rows,
			}
			if grouped {
				args = kernelsgen.MatMulGrouped[hal.Range]{
					Choices: choices, Order: s.order, W: p.Range, X: panel, Out: s.sorted.From(4 * p.first), Tiles: count,
					Tokens: tokens, Used: used, Experts: experts, Pitch: pitch, Rows: p.rows, Blocks: m.Blocks(), Share: pairs / inputs, Stride: m.Rows,
				}
			}
			step := s.call(catalogue.Experts(m.Format, grouped).Kernel, args)
			step.Bytes, step.MACs = m.Cost(p.rows, pairs)
		}
		if grouped {
			s.call(kernels.Gather, kernelsgen.Gather[hal.Range]{
				X: s.sorted, Ids: s.places, Out: out, Rows: pairs, Chunks: m.Rows / kernels.Chunk, XRows: count * kernels.ExpertTile,
			})
		}
	}
}
