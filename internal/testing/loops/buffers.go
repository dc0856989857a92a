package loops

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/crown/crown/ir"
)

type buffer struct {
	memory ir.Memory
	elem   ir.Elem
	limits []ir.Value // of the indexes at which it is used
	loose  bool       // whether it is read at indexes from the table, so that it keeps room for all that could be there
}

// array makes room for an index.
func (buf *buffer) array(index axis) ir.Array {
	buf.limits = append(buf.limits, index.limit)
	return buf.memory.Array(buf.elem)
}

func (g *generator) declare(declare func(string) ir.Memory, name string, e ir.Elem) *buffer {
	buf := &buffer{memory: declare(name), elem: e}
	g.buffers = append(g.buffers, buf)
	return buf
}

// elem returns an element that loads as t and can be stored.
func (g *generator) elem(t ir.Type) ir.Elem {
	switch t {
	case ir.Float:
		return pick(g.source, ir.F32, ir.F32, ir.F32, ir.F16)
	case ir.Float64:
		return ir.F64
	case ir.Int64:
		return ir.I64
	}
	return pick(g.source, ir.I32, ir.I32, ir.U16, ir.I8, ir.I8, ir.U8, ir.U8)
}

// input returns nil if there is none of the type, and no room for another.
func (g *generator) input(t ir.Type) *buffer {
	fit := slices.DeleteFunc(slices.Clone(g.inputs), func(in *buffer) bool { return in.elem.Type() != t })
	fresh, e, choice := g.oneIn(2), g.elem(t), g.Int()
	if t == ir.Float && g.oneIn(10) {
		e = ir.BF16
	}
	switch {
	case len(g.inputs) < maxInputs && (fresh || len(fit) == 0):
		g.inputs = append(g.inputs, g.declare(g.b.Input, fmt.Sprintf("in%d", len(g.inputs)), e))
		return g.inputs[len(g.inputs)-1]
	case len(fit) == 0:
		return nil
	}
	return fit[choice%len(fit)]
}

// index returns where an input is read: a row-major index over up to two of the open axes, the innermost most often last.
func (g *generator) index() (index axis, gathered bool) {
	if len(g.axes) == 0 || g.oneIn(12) {
		c := g.IntN(4)
		return axis{g.b.Int(c), g.b.Int(c + 1)}, false
	}
	axes := []axis{g.axes[len(g.axes)-1]}
	if len(g.axes) > 1 && !g.oneIn(3) {
		axes = append(axes, pick(g.source, g.axes[:len(g.axes)-1]...))
		switch g.IntN(6) {
		case 0:
			axes = axes[1:]
		case 1: // transposed
		default:
			slices.Reverse(axes)
		}
	}
	for i, a := range axes {
		switch g.IntN(16) {
		case 0:
			axes[i] = a.reversed()
		case 1:
			axes[i] = a.strided(2 + g.IntN(2))
		case 2, 3:
			axes[i].at = a.at.Add(pick(g.source, -2, -1, 1, 3)).Max(0).Min(a.limit.Sub(1))
		case 4:
			axes[i].at = a.at.Div(pick(g.source, 2, 3, 4))
		case 5:
			axes[i] = axis{a.at.Add(1), a.limit.Add(1)}
		case 6:
			axes[i], gathered = g.gather(a), true
		}
	}
	return g.rowMajor(axes), gathered
}

func (a axis) reversed() axis      { return axis{a.limit.Sub(1).Sub(a.at), a.limit} }
func (a axis) strided(by int) axis { return axis{a.at.Mul(by), a.limit.Mul(by)} }

func (g *generator) rowMajor(axes []axis) axis {
	index := axis{g.b.Int(0), g.b.Int(1)}
	for _, a := range axes {
		index = axis{index.at.Mul(a.limit).Add(a.at), index.limit.Mul(a.limit)}
	}
	return index
}

func (g *generator) gather(a axis) axis {
	if g.table == nil {
		g.table = g.declare(g.b.Input, "table", ir.I32)
	}
	return axis{g.table.array(a).At(a.at), g.sizes[1].Add(1)}
}

// reread reads an output of an earlier loop, at an index that has nothing to do with its writer's.
func (g *generator) reread(out *buffer) ir.Value {
	index, gathered := g.index()
	out.loose = out.loose || gathered
	v := out.array(index).At(index.at)
	if !v.Node.Type.IsFloat() {
		return v
	}
	return v.Min(3).Max(-3)
}

// A place is an output with an element for each iteration of the open loops.
type place struct {
	*buffer
	order []int // of the axes
	kinds []int // how each is laid out
}

func (g *generator) output() place {
	if g.Wide && g.oneIn(2) {
		return g.outputOf(pick(g.source, ir.Float64, ir.Int64))
	}
	return g.outputOf(pick(g.source, ir.Float, ir.Int))
}

func (g *generator) outputOf(t ir.Type) place {
	p := place{buffer: g.declare(g.b.Output, fmt.Sprintf("out%d", len(g.outputs)), g.elem(t))}
	g.outputs = append(g.outputs, p.buffer)
	p.order = g.Perm(len(g.axes))
	if !g.oneIn(4) {
		slices.Sort(p.order)
	}
	for range g.axes {
		p.kinds = append(p.kinds, g.IntN(12))
	}
	return p
}

func (p place) index(g *generator) axis {
	var axes []axis
	for _, i := range p.order {
		switch a := g.axes[i]; p.kinds[i] {
		case 0:
			axes = append(axes, a.reversed())
		case 1:
			axes = append(axes, a.strided(2))
		default:
			axes = append(axes, a)
		}
	}
	return g.rowMajor(axes)
}

func (p place) load(g *generator) ir.Value {
	index := p.index(g)
	return p.array(index).At(index.at)
}

func (p place) store(g *generator, v ir.Value) {
	if g.NoTies && p.elem == ir.F16 {
		v = v.Max(-6e4).Min(6e4).Cast().Or(1).Cast()
	}
	index := p.index(g)
	p.array(index).Set(index.at, v)
}

// arguments fills buffers that are long enough, and then cuts off what the call does not reach.
func (g *generator) arguments(k *ir.Kernel, s source, params []uint32) Args {
	a := Args{Params: params}
	for _, buf := range g.buffers {
		n := 0
		for _, limit := range buf.limits {
			n = max(n, limit.Node.In(params))
		}
		if buf == g.table {
			a.Buffers = append(a.Buffers, s.indexes(n, int(params[1])+1))
		} else {
			a.Buffers = append(a.Buffers, s.elements(buf.elem, n))
		}
	}
	for i, n := range reach(k, a) {
		if !g.buffers[i].loose {
			a.Buffers[i] = a.Buffers[i][:n:n]
		}
	}
	return a
}

// reach returns how many bytes of each buffer a call needs. It runs a copy of the kernel that notes each access.
func reach(k *ir.Kernel, a Args) (sizes []int) {
	var ends *ir.Array
	steering := k.Steering()
	noting := must(ir.Rewrite(k, 1, func(r *ir.Rewriter, n *ir.Node) bool {
		if ends == nil {
			ends = new(r.Output("ends").Array(ir.I32))
		}
		if (n.Op == ir.OpDiv || n.Op == ir.OpRem) && n.Type == ir.Int && !steering[n] { // A rewrite cannot divide negative numbers, and need not.
			r.Bind(n, r.Image(n.Args[0]))
			return true
		}
		if n.Op.Loads() || n.Op.Stores() {
			slot := r.Int(n.Buffer.Slot)
			ends.Set(slot, ends.At(slot).Max(r.Image(n.Args[0]).Add(n.Elem.Size())))
		}
		return false
	}))
	count := len(a.Buffers)
	a.Buffers = append(slices.Clip(a.Buffers), make([]byte, 4*count))
	noted := must(a.After(noting))[count]
	for i := range count {
		sizes = append(sizes, int(binary.LittleEndian.Uint32(noted[4*i:])))
	}
	return sizes
}
