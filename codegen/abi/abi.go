// Package abi is how generated CPU kernels are called.
//
// A kernel checks nothing. Its caller sees to it that the CPU has the variant's instruction set, that every extent is at
// least 1, and that the buffers hold all that is touched once the extents are rounded up to the variant's steps.
// For kernels of your own, the functions that [github.com/crown/crown/codegen/generate] writes do the checking.
package abi

import "unsafe"

// Limits of an argument block. Generated assembly has the offsets that follow from them built in.
const (
	MaxBuffers   = 8
	MaxParams    = 16
	SpillBytes   = 8<<10 - 192
	ScratchBytes = 56 << 10
)

// Args is a kernel's one argument. A kernel has no frame and no data of its own, so everything that it touches
// is here or is reached from here. Allocate one for each thread, and reuse it.
type Args struct {
	Buffers [MaxBuffers]unsafe.Pointer // in the order of their declaration, scratch left out
	Params  [MaxParams]uint64          // likewise; a float as its 32 bits
	Spill   [SpillBytes]byte           // for values that do not fit the registers
	Scratch [ScratchBytes]byte         // the description's scratch buffers
}

// Call is the arguments of a kernel in the order of their declaration, with buffers of any kind. The typed calls that
// are generated from a kernel's declaration make one.
type Call[B any] struct {
	Signature string // of the kernels that take it
	Buffers   [MaxBuffers]B
	Params    [MaxParams]uint64 // a float as its 32 bits
}

// Variant is one generated kernel.
type Variant struct {
	Name     string         // unique, and stable for as long as the schedule is
	Kernel   string         // the description's name
	Format   string         // the weight format or activation form, if the kernel has one
	ISA      string         // the instruction set that it needs, or "portable"
	Schedule string         // as package codegen prints and parses it
	Hash     string         // of its code
	Steps    map[string]int // how many iterations of an axis run together, if more than 1; its extent is rounded up to that
	Sizes    map[string]int // the parameters that it has as constants; it serves no call with other values
	Block    int            // the schedule's cache block in bytes, or 0
	Races    Classes        // the shapes that it may be crowned for
	Default  Classes        // those for which it is its instruction set's usual choice until then

	// Shipped overrules Default on the kinds of machine where a search has chosen the variant.
	Shipped map[string]Classes

	Run func(*Args)

	// The rest is set for the variants of a user's kernel, which take any extent and so have no Steps.

	// Footprint is how many bytes at the start of its [Args] it touches. 0 stands for all.
	Footprint int
	// Grain is how many iterations of the description's shared loop run together. If it is not 0, the variant takes two
	// more parameters: how many of them to leave out at the loop's start, and at its end.
	Grain int
	// Workspace is how many bytes it needs for each iteration of the description's longest fold. If it is not 0, the
	// variant takes one more buffer, which is aligned to 64 bytes.
	Workspace int
	// Leaf is Run, if that is a function in assembly. Entry is where Run jumps to, if its code was loaded by the process.
	// With either, a long call can run without holding up the garbage collector.
	Leaf  func(*Args)
	Entry *byte
}

// Invoke runs the variant on a call's arguments, with a block that is the calling thread's own.
func (v *Variant) Invoke(block *Args, c Call[unsafe.Pointer]) {
	block.Buffers, block.Params = c.Buffers, c.Params
	v.Run(block)
}

// Classes is a set of shape classes, which go by how many tokens or queries a call has.
type Classes uint8

// The classes.
const (
	One Classes = 1 << iota
	Few         // up to MaxFew
	Many

	Any = One | Few | Many
)

// MaxFew is the most tokens or queries that count as [Few].
const MaxFew = 16
