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

// touch notes an access to scratch that the pass has declared, after a barrier if it needs one.
func (t *team) touch(r *ir.Rewriter, a access) {
	if t.pending.conflicts(footprint{a}) {
		t.barrier(r)
	}
	t.pending = append(t.pending, a)
}

// claim makes the arena free to be written, and at least so large.
func (t *team) claim(r *ir.Rewriter, bytes int) {
	if t.arena == nil {
		t.arena = t.cells(r, "panels", 1).memory.Buffer
	}
	t.arena.Size = max(t.arena.Size, (bytes+63)&^63)
	t.touch(r, access{t.arena, true})
}

// settleArena moves the scratch after the arena out of its way, once it has stopped growing.
func (t *team) settleArena(k *ir.Kernel) {
	for i := slices.Index(k.Buffers, t.arena); i >= 0 && i+1 < len(k.Buffers); i++ {
		k.Buffers[i+1].Slot = k.Buffers[i].Slot + k.Buffers[i].Size
	}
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
