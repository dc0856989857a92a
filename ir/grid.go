package ir

import (
	"fmt"
	"slices"
)

// Grid returns the [Grid] loops of a lane program from the outermost in, which are a GPU's x, y and z. They must
// enclose all that the kernel does, and their extents must follow from its parameters alone.
func (k *Kernel) Grid() ([]*Node, error) {
	isGrid := func(n *Node) bool { return n.Op == OpLoop && n.Loop.Kind == Grid }
	var grid []*Node
	body := k.Body
	for slices.ContainsFunc(body, isGrid) {
		loop := body[slices.IndexFunc(body, isGrid)]
		others := slices.DeleteFunc(slices.Clone(body), func(n *Node) bool { return n == loop })
		switch {
		case len(grid) == 3:
			return nil, fmt.Errorf("kernel %s: axis %s is a fourth on the grid", k.Name, loop.Loop.Axis)
		case hasStatement(others):
			return nil, fmt.Errorf("kernel %s: axis %s is on the grid, but does not enclose every statement", k.Name, loop.Loop.Axis)
		case !loop.Args[0].KnownToCaller():
			return nil, fmt.Errorf("kernel %s: axis %s is on the grid, but the parameters do not fix its extent", k.Name, loop.Loop.Axis)
		}
		grid, body = append(grid, loop), loop.Loop.Body
	}
	for n := range Walk(body) {
		if isGrid(n) {
			return nil, fmt.Errorf("kernel %s: axis %s is on the grid, but inside an axis that is not", k.Name, n.Loop.Axis)
		}
	}
	return grid, nil
}

// KnownToCaller reports whether a value follows from the parameters alone, in 32 bits.
func (n *Node) KnownToCaller() bool {
	return n.Op == OpConst || n.Op == OpParam ||
		n.Op.isArithmetic() && !n.Type.IsWide() && !slices.ContainsFunc(n.Args, func(a *Node) bool { return !a.KnownToCaller() })
}

// In is the value of an integer that is [Node.KnownToCaller], in a call with these parameters.
func (n *Node) In(params []uint32) int {
	switch n.Op {
	case OpConst:
		return int(n.Imm)
	case OpParam:
		return int(int32(params[n.Imm]))
	}
	var args [4]uint32
	for i, a := range n.Args {
		args[i] = uint32(a.In(params))
	}
	v, _ := evaluate32(n, &args) // only packed ops can fail, and no extent has those
	return int(int32(v))
}

// Workgroups returns the size of the grid in x, y and z for a call with these parameters.
func (k *Kernel) Workgroups(params []uint32) ([3]int, error) {
	size := [3]int{1, 1, 1}
	grid, err := k.Grid()
	if err != nil {
		return size, err
	}
	if len(params) != len(k.Params) {
		return size, fmt.Errorf("kernel %s takes %d parameters, not %d", k.Name, len(k.Params), len(params))
	}
	for i, n := range grid {
		size[i] = n.Args[0].In(params)
		if size[i] < 1 {
			return size, fmt.Errorf("kernel %s: axis %s: its extent is %d", k.Name, n.Loop.Axis, size[i])
		}
	}
	return size, nil
}

// Workspace declares the caller's next buffer as working memory, of so many bytes for each workgroup, or on a CPU for each
// iteration of the longest fold whose extent the caller knows. It is for passes.
func (b *Builder) Workspace(bytes int) Memory {
	return b.declare(&Buffer{Name: "workspace", Access: Output, Size: bytes})
}

// Workspace returns the size that [Builder.Workspace] gave a last buffer, which the description does not have.
// It is 0 if there is no such buffer. What the buffer holds before and after a call does not matter.
func (k *Kernel) Workspace() int {
	for _, buf := range k.Buffers {
		if buf.Access == Output && buf.Size > 0 {
			return buf.Size
		}
	}
	return 0
}
