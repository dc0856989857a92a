package codegen

import (
	"fmt"

	"github.com/crown/crown/ir"
)

// Target is what [Lower] needs to know of a CPU. Take it from the emitter: [Portable], or an instruction set of avogen.
type Target struct {
	Lanes int // of 32 bits in a register: a power of two
	Dot   Dot

	// Signed says that byte products take two signed operands, not one unsigned and one signed.
	Signed bool

	// Matrix is the shape of the unit that multiplies matrices of bytes, or zero if there is none. Its M counts lanes, and
	// its N copies of a tile.
	Matrix ir.Shape

	// Tiles says that the unit has registers of its own, for an [ir.OpMMA] of all the lanes and of any N and K up to the
	// shape's. It is for a target that has Pointers and is not Signed. Otherwise the unit is [ir.OpDot8], which is 2x2x8.
	Tiles bool

	// Pointers asks for each address to include its buffer's [ir.OpBase].
	Pointers bool

	// Masked is the size of the smallest element that the target can load and store in some lanes only, or 0 for none.
	Masked int

	// Exact asks for code that takes any extent and touches only what the description does. If the description has an
	// [ir.Kernel.Shared] loop and room for them, that code takes two more parameters: how many iterations of the loop to leave
	// out at its start, and at its end. A schedule that stages also needs an [ir.Kernel.Workspace].
	Exact bool
}

// Dot is a target's best way to multiply bytes.
type Dot uint8

// The ways to multiply bytes.
const (
	DotNone  Dot = iota // one product at a time
	DotPairs            // ir.OpPairs, ir.OpAdd16 and ir.OpWiden
	DotQuads            // ir.OpDot4
)

// GPU is what [LowerGPU] needs to know of a device.
type GPU struct {
	Threads int  // the most in a workgroup
	Scratch int  // bytes of a workgroup's shared memory
	Dot     bool // it has [ir.OpDot4] for signed bytes
	Lookup  bool // it has [ir.OpLookup]

	// AsyncCopy says that an [ir.OpPost] of an input's word does not hold its thread up until the word has been loaded.
	AsyncCopy bool

	// Subgroup is how many threads are sure to be in each subgroup, and can shuffle. If it is 0, a workgroup's threads
	// meet only in scratch, across barriers.
	Subgroup int

	// Matrix is the shape of [ir.OpMMA], or zero if there is no matrix unit. It needs Subgroup.
	Matrix ir.Shape

	// ByteMatrices are the shapes in which it multiplies signed bytes into int32, the deepest K first, and zero where it has no
	// more. They have one M and one N.
	ByteMatrices [2]ir.Shape
}

func (g GPU) check() error {
	empty := func(m ir.Shape) bool { return m != ir.Shape{} && min(m.M, m.N, m.K) < 1 }
	switch deep, shallow := g.ByteMatrices[0], g.ByteMatrices[1]; {
	case g.Subgroup < 0 || g.Subgroup&(g.Subgroup-1) != 0:
		return fmt.Errorf("the device has subgroups of %d, want a power of two", g.Subgroup)
	case empty(g.Matrix):
		return fmt.Errorf("the device has matrices of %v, want no empty side", g.Matrix)
	case empty(deep) || empty(shallow):
		return fmt.Errorf("the device has matrices of bytes of %v, want no empty side", g.ByteMatrices)
	case shallow != ir.Shape{} && (shallow.M != deep.M || shallow.N != deep.N || shallow.K >= deep.K):
		return fmt.Errorf("the device has matrices of bytes of %v, want one M and N, and the deepest first", g.ByteMatrices)
	}
	return nil
}
