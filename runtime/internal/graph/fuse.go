package graph

import (
	"slices"

	"github.com/crown/crown/ir/kernels"
)

// Fusion says which of the ops after a projection or an attention need only a part of its results, so that whoever computed
// the part can go on with them. They keep their places in the plan, and running them there gives the same bits.
type Fusion struct {
	Bands []Band // of a projection
	Fused bool   // the op is in a band's epilogue

	// Feeds is the projection that comes next, if its input is complete once this op and its epilogues are done. Quantizing
	// that input is then their last step.
	Feeds *Op
}

// Band is tensors of one shape: some of a projection's results, and what element-wise ops combine them with. Any columns
// of the band can be taken through its epilogue as soon as the results have them.
type Band struct {
	Tensors  []Tensor
	Epilogue []Op
}

// compose makes one op of two that change the same tensor, where their kernels compose.
func compose(ops []Op) (out []Op) {
	for _, op := range ops {
		if len(out) > 0 {
			if both, ok := composition(out[len(out)-1], op); ok {
				out[len(out)-1] = both
				continue
			}
		}
		out = append(out, op)
	}
	return out
}

func composition(first, second Op) (both Op, ok bool) {
	if first.Part == nil || second.Part == nil || first.In[0] != second.In[0] {
		return both, false
	}
	both = first // or whichever has the second operand
	if first.Kernel.Activates() {
		both = second
	}
	both.Kernel, both.composed = kernels.Compose(first.Kernel, second.Kernel), []Op{first, second}
	return both, both.Kernel != nil && !slices.Contains(second.In[1:], first.In[0]) // a y that is also x has changed by then
}

// Steps returns the ops that this one was composed of, or else itself. A device whose calls are cheap runs those, and so needs
// no variants of composed kernels.
func (op Op) Steps() []Op {
	if op.composed != nil {
		return op.composed
	}
	return []Op{op}
}

// fuse fills in each op's [Fusion].
func (p *Plan) fuse() {
	for i := range p.Ops {
		op, next := &p.Ops[i], i+1
		if op.Kind != Project && op.Kind != Attend {
			continue
		}
		if op.Kind == Project {
			for _, t := range op.Out {
				op.Bands = append(op.Bands, Band{Tensors: []Tensor{t}})
			}
			for next < len(p.Ops) && op.join(p.Ops[next]) {
				p.Ops[next].Fused = true
				next++
			}
		}
		if next < len(p.Ops) && p.Ops[next].Kind == Project && op.completes(p.Ops[next].In[0]) {
			op.Feeds = &p.Ops[next]
		}
	}
}

// join adds an element-wise op to the band that has its tensors, and reports whether there is one. An op on the tensors of two
// bands, such as a gate, makes them one.
func (op *Op) join(next Op) bool {
	touched := func(b Band) bool { return slices.ContainsFunc(next.In, b.Has) }
	first := slices.IndexFunc(op.Bands, touched)
	if next.Part == nil || first < 0 {
		return false
	}
	var joined Band
	for _, b := range op.Bands {
		if touched(b) {
			joined = Band{append(joined.Tensors, b.Tensors...), append(joined.Epilogue, b.Epilogue...)}
		}
	}
	joined = Band{append(joined.Tensors, next.In...), append(joined.Epilogue, next)}
	op.Bands = slices.Insert(slices.DeleteFunc(op.Bands, touched), first, joined)
	return true
}

// Has reports whether a tensor is in the band.
func (b Band) Has(t Tensor) bool { return slices.Contains(b.Tensors, t) }

func (op *Op) completes(t Tensor) bool {
	return slices.Contains(op.Out, t) || slices.ContainsFunc(op.Bands, func(b Band) bool { return b.Has(t) })
}
