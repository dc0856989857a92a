// Package codegen lowers a description under a schedule to a lane program, and prints lane programs as portable Go.
// It knows only the IR's small ops.
package codegen

// Schedule says how a kernel's axes are run. An axis that it leaves out stays a loop, or if it is a reduction is
// written out whole. A CPU schedule cannot change a result: it reorders only independent outputs and integer sums.
type Schedule struct {
	Axes map[string]Split

	// Prefetch gives, for a buffer's name, how many bytes ahead of its loads to fetch. [LowerGPU] ignores it.
	Prefetch map[string]int

	// Sizes makes constants of some of the description's sizes. The variant then serves only the calls that have those.
	Sizes map[string]int

	// Compensate is for [LowerGPU], and a kernel that counts on a multiply-add rounding only once. Not every GPU
	// promises that.
	Compensate bool

	// Staged and Block are for whoever calls a CPU's kernel, and do not change its code. Staged has the caller unpack the
	// weights into a buffer first. Block is how many KiB of them it runs all tokens past before it goes on; 0 leaves that to it.
	Staged bool
	Block  int
}

// Split cuts an axis into parts. From the outside in they are Streams, a loop, Unroll or Tile, and Lanes. Zero means 1.
type Split struct {
	// Unroll writes the body out this many times, one copy after another, or whole if the axis is shorter.
	// It must divide the extent, unless the target is exact.
	Unroll int

	// Streams cuts a parallel axis into this many equal runs, which advance side by side as a tile's copies do. A CPU
	// core reads memory faster from a few distant places than from one.
	Streams int

	// Tile runs this many iterations of a parallel axis side by side, in registers. Whatever does not depend on the
	// axis is computed once for all of them.
	Tile int

	// Lanes gives this many consecutive iterations of a parallel axis or a reduction a lane each, or of a fold that only adds
	// integers or takes their extremes.
	//
	// On a GPU a lane is a thread of the workgroup, and nested axes share them out, the outermost varying fastest.
	// There a fold that only adds, or only takes minima or maxima, may have lanes too. That is split-K: each lane
	// folds its own share of the iterations, and the shares meet in a fixed tree.
	Lanes int

	// Inner swaps a parallel axis with the one parallel axis directly inside it.
	Inner bool

	// Sums gives an integer sum this many accumulators, so that a dot instruction need not wait for the one before it.
	Sums int

	// Grid gives each step of a parallel axis a workgroup of its own. It and the roles below are for [LowerGPU].
	Grid bool

	// Major gives the lanes of a parallel axis the highest digit of a thread's number that is left. Each iteration then has
	// neighbouring threads for the axes inside it, which load consecutive values and reduce within a subgroup.
	Major bool

	// Stage runs a fold this many iterations at a time, after unrolling. What those iterations compute for just one
	// of the enclosing axes that have tiles or lanes, the workgroup first computes once and writes to scratch.
	//
	// On an exact CPU target it is for the inner of two parallel axes around a fold, and packs this many steps at a time.
	Stage int

	// Slices cuts each iteration of a float sum into this many, which share out the terms of the sums directly inside it, so that
	// split-K has more to deal out. There are fewer if this does not divide those sums, and none if an iteration adds anything else.
	Slices int

	// Floats multiplies the bytes of an integer sum as floats, for a device that has no fast way with integers. That is exact.
	Floats bool

	// Dequantize multiplies a float sum out, so that each innermost term is one product of a float that belongs to
	// one parallel axis and a float that belongs to another: scales move from integer sums into their factors. Inner sums of one
	// length become one loop, which has the first one's axis.
	Dequantize bool

	// Adjacent gives a thread consecutive iterations for its tile, so that their loads can be one wide one. Inputs are
	// then read to the end of the last tile that is begun, and the caller pads them to that.
	Adjacent bool

	// Matrix gives a staged fold of a dequantized sum to the device's matrix unit. The factors are rounded to f16, after
	// a scale for each iteration of the two enclosing axes has brought them into its range, and a stage may span iterations of
	// the enclosing folds. If the fold has sums of byte products inside it, the unit takes those instead, which is exact.
	//
	// On a CPU it is for an integer sum of byte products, inside one axis with the lanes and another with a tile. That is exact.
	Matrix bool

	// Double gives a fold that has Matrix two sets of panels, so that one fills while the other is multiplied.
	Double bool
}

// Step is how many iterations of a parallel axis run together. Unless the target is exact, the extent is rounded
// up to a multiple of it.
func (s Split) Step() int { return max(s.Streams, 1) * max(s.Tile, 1) * max(s.Lanes, 1) }
