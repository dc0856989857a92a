// Package ir is Crown's tensor IR: one program over lanes of 32 or 64 bits, with its builder, verifier, printer and
// interpreter.
//
// A description, made with [Build], says what is computed over named axes, one element at a time, including the
// order of every float sum. Package codegen rewrites it under a schedule into a lane program. Both are a [Kernel]:
// nested loops of [Node]s in static single assignment form, which [Kernel.Run] interprets.
package ir

import (
	"iter"
	"slices"
)

// Kernel is a description or a lane program. Treat it as read-only; [Rewrite] makes a changed copy.
type Kernel struct {
	Name    string
	Buffers []*Buffer
	Params  []Param
	Axes    []string // the names of a description's loops, those included that an extent of 1 has removed
	Lanes   int      // how many lanes run it in step; 1 for a description
	Body    []*Node
	Nodes   int // every node's ID is below this

	// Exact keeps each load inside the loops that may be empty, so that no pass makes it read more than the description does.
	Exact bool

	// A GPU's lane program sets these if it counts on them.
	Subgroup int   // how many consecutive lanes can shuffle among themselves, and hold a fragment together
	Matrix   Shape // of the fragments
}

// Access says what a kernel may do with a buffer.
type Access uint8

// The kinds of buffer. No two of a call's buffers may overlap unless both are inputs.
const (
	Input   Access = iota // only read
	Output                // written, and perhaps read
	Scratch               // the kernel's own, undefined on entry
)

// String is the word that declares such a buffer in a listing.
func (a Access) String() string { return [...]string{"input", "output", "scratch"}[a] }

// Buffer is a run of bytes that a kernel addresses.
type Buffer struct {
	Name   string
	Access Access
	Slot   int // its place among the caller's buffers, or for scratch its byte offset among all scratch
	Size   int // bytes, for scratch or for each workgroup's part of a workspace

	Layout *Layout // if the description has given it a shape
}

// Param is a number that the caller passes. An Int is never negative. A Float64 is only the low word of one, and the next
// Param, which is Void, is the high word.
type Param struct {
	Name string
	Type Type
}

// Node is one value or statement. Its [Op] says which of the other fields it uses.
type Node struct {
	ID     int // in program order
	Op     Op
	Type   Type
	Args   []*Node
	Imm    int32 // a constant's bits, an access's offset in bytes, or the op's own meaning
	Stride int32 // bytes from one lane's element to the next's, or between a fragment's lines
	Buffer *Buffer
	Elem   Elem
	Loop   *Loop
	Table  string // a lookup's entries: 1 to 16 unsigned bytes
	Range  Range  // the values that an Int can take

	depth  int // how many loops enclose it
	origin stack
}

// LoopKind says how a loop's iterations relate.
type LoopKind uint8

// The kinds of loop.
const (
	// Parallel iterations are independent. A schedule may round their number up, so the caller pads the buffers.
	Parallel LoopKind = iota
	// Grid is a parallel loop whose iterations are a GPU's workgroups.
	Grid
	// Fold iterations run in order, and Next becomes Carried. If it has a combining op it keeps [Partials] sets of carried
	// values, which take turns and at the end meet in the tree of a Reduce. Its iterations are then as free as a Reduce's.
	Fold
	// Reduce combines the Next of a constant number of iterations in one fixed tree: the upper half of the terms
	// into the lower half, until one is left.
	Reduce
)

// Partials is how many running results a long reduction has. That fills the float pipelines of most CPUs.
const Partials = 32

// String is the word that opens such a loop in a listing.
func (k LoopKind) String() string { return [...]string{"for", "grid", "fold", "reduce"}[k] }

// Loop is the inside of an [OpLoop].
type Loop struct {
	Axis    string
	Kind    LoopKind
	Combine Op // for Reduce, and some folds: OpAdd, OpMin or OpMax
	Index   *Node
	Carried []*Node
	Body    []*Node
	Next    []*Node // what an iteration yields: a fold's next carried values, or a reduction's terms
	Results []*Node // one for each of Next
}

// Const returns the value of an integer constant.
func (n *Node) Const() (int, bool) { return int(n.Imm), n.Op == OpConst && n.Type == Int }

// MayBeEmpty reports whether the loop n may have no iteration.
func (n *Node) MayBeEmpty() bool { return n.Args[0].Range.Min < 1 }

// IsTail reports whether the loop n may be empty, and has a few iterations at most.
func (n *Node) IsTail() bool { return n.MayBeEmpty() && n.Args[0].Range.Max < 4 }

// Defines lists n and, for a loop, the values that it binds.
func (n *Node) Defines() []*Node {
	if n.Op != OpLoop {
		return []*Node{n}
	}
	return slices.Concat([]*Node{n, n.Loop.Index}, n.Loop.Carried, n.Loop.Results)
}

// Walk visits the nodes of a body in program order, each loop before its own body.
func Walk(body []*Node) iter.Seq[*Node] {
	return func(yield func(*Node) bool) { walk(body, yield) }
}

func walk(body []*Node, yield func(*Node) bool) bool {
	for _, n := range body {
		if !yield(n) || n.Op == OpLoop && !walk(n.Loop.Body, yield) {
			return false
		}
	}
	return true
}

// Dependents returns the nodes of body whose value can change with that of a node that seed accepts, those included.
// It follows values, not memory.
func Dependents(body []*Node, seed func(*Node) bool) map[*Node]bool {
	set := map[*Node]bool{}
	has := func(n *Node) bool { return set[n] || seed(n) }
	for size := -1; size != len(set); {
		size = len(set)
		for n := range Walk(body) {
			if n.Op != OpLoop {
				if seed(n) || slices.ContainsFunc(n.Args, has) {
					set[n] = true
				}
				continue
			}
			for i, next := range n.Loop.Next {
				fold := n.Loop.Kind == Fold
				if has(next) || has(n.Args[0]) || fold && has(n.Args[1+i]) {
					set[n.Loop.Results[i]] = true
					if fold {
						set[n.Loop.Carried[i]] = true
					}
				}
			}
		}
	}
	return set
}

// Steering returns the nodes that addresses and extents are made of.
func (k *Kernel) Steering() map[*Node]bool {
	set := map[*Node]bool{}
	for _, n := range slices.Backward(slices.Collect(Walk(k.Body))) {
		if n.Op == OpLoop || n.Op.Loads() || n.Op.Stores() {
			set[n.Args[0]] = true
		} else if set[n] {
			for _, arg := range n.Args {
				set[arg] = true
			}
		}
	}
	return set
}

// Arguments returns the buffers that the caller passes, in order.
func (k *Kernel) Arguments() []*Buffer {
	return slices.DeleteFunc(slices.Clone(k.Buffers), func(b *Buffer) bool { return b.Access == Scratch })
}

// Shared returns the parallel loop that holds all of the kernel's statements, or nil. Threads can share out its iterations.
func (k *Kernel) Shared() *Node {
	acting := slices.DeleteFunc(slices.Clone(k.Body), func(n *Node) bool { return !hasStatement([]*Node{n}) })
	if len(acting) != 1 || acting[0].Op != OpLoop || acting[0].Loop.Kind != Parallel || !acting[0].Args[0].KnownToCaller() {
		return nil
	}
	written := map[*Buffer]bool{}
	for n := range Walk(acting) {
		written[n.Buffer] = written[n.Buffer] || n.Op.Stores()
	}
	for n := range Walk(slices.DeleteFunc(slices.Clone(k.Body), func(n *Node) bool { return n == acting[0] })) {
		if written[n.Buffer] { // one thread would read what another has changed
			return nil
		}
	}
	return acting[0]
}

// ScratchSize is the number of bytes in all of the kernel's scratch buffers.
func (k *Kernel) ScratchSize() int {
	size := 0
	for _, buf := range k.Buffers {
		if buf.Access == Scratch {
			size = buf.Slot + buf.Size
		}
	}
	return size
}
