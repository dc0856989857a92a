package gpu

import (
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir"
)

// Language is what a variant's code is written in.
type Language string

// The languages.
const (
	SPIRV Language = "spirv"
	PTX   Language = "ptx"
	MSL   Language = "msl"
)

// Extension ends the names of its files.
func (l Language) Extension() string {
	return map[Language]string{SPIRV: ".spv", PTX: ".ptx", MSL: ".metal"}[l]
}

// Target is what a variant depends on of its device.
type Target struct {
	Language Language
	codegen.GPU
	Software     bool // it runs on the CPU, so a matrix unit of its is only emulated
	NarrowStores bool // for SPIR-V; see [spirv.Features]
}

// Baseline has the least limits that Vulkan allows, and no optional feature.
func Baseline() Target {
	return Target{Language: SPIRV, GPU: codegen.GPU{Threads: threads, Scratch: 16 << 10}}
}

// ForAdapter returns what shaders may count on on a Vulkan device.
func ForAdapter(a Adapter) Target {
	t := Target{SPIRV, codegen.GPU{Threads: a.Threads, Scratch: a.Shared, Dot: a.Dot}, a.Software, a.NarrowStores}
	if !a.Shuffles || a.Subgroup*a.Subgroups < threads {
		return t
	}
	t.Subgroup, t.Threads = a.Subgroup, min(a.Threads, a.Subgroup*a.Subgroups)
	if shapes := t.usable(a.Matrices); len(shapes) > 0 {
		t.Matrix = shapes[0]
	}
	if shapes := t.usable(a.ByteMatrices); len(shapes) > 0 {
		best := shapes[0]
		copy(t.ByteMatrices[:], slices.DeleteFunc(shapes, func(s ir.Shape) bool { return s.M != best.M || s.N != best.N }))
	}
	return t
}

// usable returns the shapes that a tile can be cut into. The largest comes first, as it does the most for each load.
func (t Target) usable(listed [][3]int) (shapes []ir.Shape) {
	for _, m := range listed {
		shape := ir.Shape{M: m[0], N: m[1], K: m[2]}
		if t.fits(matrixTiles[1], shape) && !slices.Contains(shapes, shape) {
			shapes = append(shapes, shape)
		}
	}
	slices.SortStableFunc(shapes, func(a, b ir.Shape) int { return b.M*b.N*b.K - a.M*a.N*a.K })
	return shapes
}

// LeastSM is the oldest compute capability that [CUDA] takes, as 10 × major + minor.
const LeastSM = 75

// CUDA is any NVIDIA GPU of that compute capability. Its shared memory is the most that a kernel may declare.
func CUDA(sm int) Target {
	t := Target{Language: PTX, GPU: codegen.GPU{
		Threads: 1024, Scratch: 48 << 10, Dot: true, Lookup: true, Subgroup: 32, Matrix: ir.Shape{M: 16, N: 8, K: 8},
	}}
	if sm >= 80 {
		t.Matrix.K, t.AsyncCopy = 16, true
		t.ByteMatrices = [2]ir.Shape{{M: 16, N: 8, K: 32}, {M: 16, N: 8, K: 16}}
	}
	return t
}

// Metal is a GPU with so many bytes of threadgroup memory. Only from the family Apple7 on does it have simdgroup
// matrices, and simdgroups that are sure to be 32 wide.
func Metal(apple7 bool, shared int) Target {
	t := Target{Language: MSL, GPU: codegen.GPU{Threads: threads, Scratch: shared}}
	if apple7 {
		t.Subgroup, t.Matrix = 32, ir.Shape{M: 8, N: 8, K: 8}
	}
	return t
}

// Usual returns the target that stands for a language where there is no device to ask.
func Usual(l Language) Target {
	return map[Language]Target{SPIRV: Baseline(), PTX: CUDA(80), MSL: Metal(true, 32<<10)}[l]
}
