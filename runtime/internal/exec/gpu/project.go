package gpu

import (
	"iter"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// products yields a projection's products, each with its panel of so many inputs.
func (s *script) products(op graph.Op, inputs int) iter.Seq2[graph.Product, hal.Range] {
	return func(yield func(graph.Product, hal.Range) bool) {
		for i, offset := range s.quantize(op, inputs) {
			for _, product := range op.Panels[i].Products {
				if !yield(product, s.panel.From(offset)) {
					return
				}
			}
		}
	}
}

func (s *script) project(op graph.Op, tokens int) {
	for m, panel := range s.products(op, tokens) {
		for _, p := range s.weights[m.Matrix] {
			step := s.add(kernels.MatMul(m.Format), dispatch.ClassOf(tokens), kernelsgen.MatMul[hal.Range]{
				W: p.Range, X: panel, Out: s.tensors[m.Out].From(4 * p.first),
				Rows: p.rows, Tokens: tokens, Blocks: m.Blocks(), Stride: s.Shapes[m.Out].Stride(),
			})
			step.Bytes, step.MACs = m.Cost(p.rows, tokens)
		}
	}
}
