package gpu

import (
	"cmp"
	"slices"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// withChains adds the variants of the plan's fused kernels to a device's others.
func (d *gpu) withChains(t catalogue.Target, entries []catalogue.Entry) []catalogue.Entry {
	for _, u := range d.Uses {
		if u.Kernel.Stages != nil && !slices.ContainsFunc(entries, func(e catalogue.Entry) bool { return e.Kernel == u.Kernel }) {
			entries = append(entries, t.Fused(u.Kernel))
		}
	}
	return entries
}

// chained reports whether a chain does an op's part, and launches that at its first op. After an attention that needed no
// merge, the other ops of the merge's chain go by themselves.
func (s *script) chained(op graph.Op) bool {
	c := op.Chain
	if c != nil && c != s.launched && c.Merges() == (op.Kind == graph.Attend) {
		s.launch(c, s.batch.Rows(s.Shapes[op.Subject()].Domain))
	}
	return c != nil && c == s.launched
}

// launch makes a chain's one call, from the arguments that its links would have had; see [kernels.Fuse].
func (s *script) launch(c *graph.Chain, tokens int) {
	var calls []abi.Call[hal.Range]
	var scalars []uint64
	sizes := map[string]uint64{}
	for _, l := range c.Links {
		call := s.callOf(l, tokens).Call()
		for i, p := range s.paramsOf(l.Kernel()) {
			if p.Type == ir.Float {
				scalars = append(scalars, call.Params[i])
			} else {
				sizes[p.Name] = call.Params[i]
			}
		}
		calls = append(calls, call)
	}
	sizes["tokens"] = uint64(tokens)

	fused := bound{Signature: c.Kernel.Signature}
	for i, a := range c.Buffers {
		fused.Buffers[i] = calls[a.Link].Buffers[a.Slot]
	}
	for i, p := range s.paramsOf(c.Kernel) {
		fused.Params[i] = sizes[p.Name]
		if p.Type == ir.Float {
			fused.Params[i], scalars = scalars[0], scalars[1:]
		}
	}
	s.call(c.Kernel, fused)
	s.launched = c
}

func (s *script) paramsOf(k *kernels.Kernel) []ir.Param {
	description, err := k.IR()
	if err != nil {
		s.failure = cmp.Or(s.failure, err)
		return nil
	}
	return description.Params
}

// callOf returns a link's arguments.
func (s *script) callOf(l graph.Link, rows int) arguments {
	op := s.Ops[l.Op]
	switch op.Kind {
	case graph.Attend:
		return s.merging(op)
	case graph.Store:
		return s.stores(op, s.caches[op.Cache][0], rows)[l.Part]
	case graph.Rowwise:
		step := op.Steps()[l.Part]
		return s.operands(step, step.Call(rows))
	}
	return s.quantizing(op, l.Part, rows*s.inputsPerRow(op))
}
