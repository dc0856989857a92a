package codegen

import (
	"fmt"
	"slices"

	"github.com/crown/crown/ir"
)

// footprint lists the uses of memory that can be written.
type footprint []access

type access struct {
	buffer *ir.Buffer
	writes bool
}

func readsWritable(n *ir.Node) bool { return n.Op.Loads() && n.Buffer.Access != ir.Input }

func footprintOf(n *ir.Node) (f footprint) {
	for inner := range ir.Walk([]*ir.Node{n}) {
		if a := (access{inner.Buffer, inner.Op.Stores()}); (a.writes || readsWritable(inner)) && !slices.Contains(f, a) {
			f = append(f, a)
		}
	}
	return f
}

func (f footprint) reads() bool {
	return slices.ContainsFunc(f, func(a access) bool { return !a.writes })
}
func (f footprint) writes() bool {
	return slices.ContainsFunc(f, func(a access) bool { return a.writes })
}

// conflicts reports whether the order of two footprints can matter. It knows buffers, not addresses.
func (f footprint) conflicts(other footprint) bool {
	return slices.ContainsFunc(f, func(a access) bool {
		return slices.ContainsFunc(other, func(b access) bool { return a.buffer == b.buffer && (a.writes || b.writes) })
	})
}

func (t *team) barrier(r *ir.Rewriter) {
	r.Emit(ir.Node{Op: ir.OpBarrier})
	t.pending = nil
}

// cells is scratch for 32-bit values of either type.
type cells struct {
	r      *ir.Rewriter
	memory ir.Memory
}

func (t *team) cells(r *ir.Rewriter, purpose string, count int) cells {
	t.buffers++
	return cells{r, r.Scratch(fmt.Sprintf("%s_%d", purpose, t.buffers), 4*count)}
}

var cellOf = map[ir.Type]ir.Elem{ir.Int: ir.I32, ir.Float: ir.F32, ir.Int64: ir.I64, ir.Float64: ir.F64}

func (c cells) at(i ir.Value, t ir.Type) ir.Value { return c.memory.Array(cellOf[t]).At(i) }

func (c cells) setIf(condition, i, v ir.Value) {
	emitIf(c.r, ir.Node{Op: ir.OpStore, Buffer: c.memory.Buffer, Elem: cellOf[v.Node.Type]}, condition, i.Mul(4), v)
}
