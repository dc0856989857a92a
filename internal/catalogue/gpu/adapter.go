package gpu

// Adapter is what a Vulkan device offers to shaders.
type Adapter struct {
	Software bool // it runs on the CPU
	Threads  int  // the most in a workgroup, all along x
	Shared   int  // bytes of a workgroup's memory
	Subgroup int  // threads in one

	Dot          bool // shaderIntegerDotProduct
	NarrowStores bool // storageBuffer8BitAccess and storageBuffer16BitAccess

	// Shuffles says that threads can shuffle within subgroups, and that a pipeline which uses subgroups is given full
	// ones of exactly Subgroup threads, at most Subgroups to a workgroup.
	Shuffles  bool
	Subgroups int

	// Matrices lists M, N and K of the cooperative matrices that a subgroup multiplies in f16 and adds in f32. There
	// are none without Shuffles.
	Matrices [][3]int

	// ByteMatrices lists those that it multiplies in sint8 and adds in sint32. Each has the M and N of one of Matrices, so its
	// sums can become floats.
	ByteMatrices [][3]int
}
