package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// overflow moves the description's own scratch out to device memory if the kernel has more than the limit. What the
// schedule added stays, since it is there to be fast.
func overflow(k *ir.Kernel, l lowering) (*ir.Kernel, error) {
	own, limit := l.own, l.gpu.Scratch
	size := (&ir.Kernel{Buffers: own}).ScratchSize()
	if k.ScratchSize() <= limit || size == 0 {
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
