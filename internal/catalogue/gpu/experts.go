package gpu

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Experts returns the default variant of each of [kernels.ExpertMatMuls].
func (t Target) Experts(f quant.Format) (all []Entry) {
	for _, k := range kernels.ExpertMatMuls(f) {
		all = append(all, t.expertPlans(k)[0])
	}
	return all
}

// expertPlans returns one base for each structure that a product with experts can have, the default first. It is nil for any
// other kernel. They are those of a plain matmul, but that a workgroup has one expert and goes through its tokens.
func (t Target) expertPlans(k *kernels.Kernel) (all []Entry) {
	add := func(plan string, s codegen.Schedule) {
		s = s.With("token", codegen.Grid, 0)
		for _, axis := range k.AxesAmong("pair", "expert", "slice") {
			s = s.With(axis, codegen.Grid, 1)
		}
		all = append(all, Entry{Kernel: k, Plan: plan, Schedule: s})
	}
	f, tokens := k.Weights, 0
	switch k.Name {
	case "MatMulExperts":
	case "MatMulGrouped":
		tokens = usualTokens / 2
	case "MatMulGroupedMany":
		tokens = 2 * usualTokens
		if t.Dot && f.Float == 0 {
			add("packed", dotTile(f))
		}
		add("staged", stagedFloats(f))
	default:
		return nil
	}
	if t.Dot || f.Float != 0 {
		add("split", shortRows(wideLoads(k), tokens))
	}
	if f.Float == 0 {
		add("floatsplit", shortRows(floats(k), tokens))
	}
	return all
}

// shortRows gives a split of K twice the rows and so half the threads for each, since an expert's matrices are narrow.
func shortRows(s codegen.Schedule, tokens int) codegen.Schedule {
	across := 2 * s.Get("row", codegen.Lanes)
	s = s.With("row", codegen.Lanes, across).With("block", codegen.Lanes, threads/across)
	if tokens == 0 {
		return s
	}
	return forTokens(s, tokens, threads)
}

// stagedFloats dequantizes a workgroup's rows and 32 of its tokens to shared memory, 32 columns at once.
func stagedFloats(f quant.Format) codegen.Schedule {
	a := tileAxes(32)
	a["block"], a[productAxis(f)] = codegen.Split{Dequantize: true}, codegen.Split{Stage: 4, Unroll: 8}
	return codegen.Schedule{Axes: a}
}
