package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// overflow drops the scratch that is no longer used. If the kernel still has more than the limit, it moves the description's
// own out to device memory. What the schedule added stays, since it is there to be fast.
func overflow(k *ir.Kernel, l lowering) (*ir.Kernel, error) {
	own, size, used, needed := l.own, (&ir.Kernel{Buffers: l.own}).ScratchSize(), map[*ir.Buffer]bool{}, 0
	for n := range ir.Walk(k.Body) {
		if n.Buffer != nil && n.Buffer.Access == ir.Scratch && !used[n.Buffer] {
			used[n.Buffer], needed = true, needed+n.Buffer.Size
		}
	}
	if needed <= l.gpu.Scratch {
		own = nil
	}
	if own == nil && needed == k.ScratchSize() {
		return k, nil
	}
	grid, err := k.Grid()
	if err != nil {
		return nil, err
	}
	bare := *k
	bare.Buffers = slices.DeleteFunc(slices.Clone(k.Buffers), func(buf *ir.Buffer) bool { return buf.Access == ir.Scratch })
	var workspace *ir.Buffer
	kept := map[*ir.Buffer]*ir.Buffer{}
	return ir.Rewrite(&bare, k.Lanes, func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Buffer == nil || n.Buffer.Access != ir.Scratch {
			return false
		}
		moved, args := *n, r.Images(n.Args)
		if slices.Contains(own, n.Buffer) {
			if workspace == nil {
				workspace = r.Workspace(size).Buffer
			}
			group := r.Int(0)
			for _, axis := range grid {
				group = group.Mul(r.Image(axis.Args[0])).Add(r.Image(axis.Loop.Index))
			}
			moved.Buffer, args[0] = workspace, group.Mul(size).Add(n.Buffer.Slot).Add(args[0])
		} else {
			if kept[n.Buffer] == nil {
				kept[n.Buffer] = r.Scratch(n.Buffer.Name, n.Buffer.Size).Buffer
			}
			moved.Buffer = kept[n.Buffer]
		}
		r.Bind(n, r.Emit(moved, args...))
		return true
	})
}
