package vulkan

import (
	"slices"
	"unsafe"
)

// querySubgroups finds what a subgroup can do. A driver that cannot be asked for full subgroups is trusted with
// nothing: some report one size, and run each shader at a narrower one of their own choice.
func (a *Adapter) querySubgroups(subgroup physicalDeviceSubgroupProperties, f *features) error {
	const operations = subgroupFeatureBasicBit | subgroupFeatureShuffleBit
	a.Shuffles = f.size.ComputeFullSubgroups != 0 && a.Subgroup > 1 &&
		subgroup.SupportedStages&shaderStageComputeBit != 0 && subgroup.SupportedOperations&operations == operations
	if !a.Shuffles {
		return nil
	}
	all := physicalDeviceProperties2{baseOutStructure: typed(structureTypePhysicalDeviceProperties2)}
	size := physicalDeviceSubgroupSizeControlProperties{baseOutStructure: typed(structureTypePhysicalDeviceSubgroupSizeControlProperties)}
	matrix := physicalDeviceCooperativeMatrixPropertiesKHR{baseOutStructure: typed(structureTypePhysicalDeviceCooperativeMatrixPropertiesKHR)}
	all.chain(&size.baseOutStructure)
	if f.matrix.CooperativeMatrix != 0 && f.half.ShaderFloat16 != 0 && f.model.VulkanMemoryModel != 0 {
		all.chain(&matrix.baseOutStructure)
	}
	a.api.do("vkGetPhysicalDeviceProperties2", a.handle, uintptr(unsafe.Pointer(&all)))
	a.Subgroups = int(size.MaxComputeWorkgroupSubgroups)
	a.pinned = f.size.SubgroupSizeControl != 0 && size.RequiredSubgroupSizeStages&shaderStageComputeBit != 0
	if matrix.CooperativeMatrixSupportedStages&shaderStageComputeBit == 0 {
		return nil
	}
	return a.queryMatrices(f.half.ShaderInt8 != 0)
}

func (a *Adapter) queryMatrices(shaderInt8 bool) error {
	const query = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
	if a.api.address(query) == 0 { // A loader that is older than the extension need not pass it on.
		return nil
	}
	shapes, err := list(func(count *uint32, first *cooperativeMatrixPropertiesKHR) error {
		for i := range unsafe.Slice(first, *count) {
			unsafe.Slice(first, *count)[i].SType = structureTypeCooperativeMatrixPropertiesKHR
		}
		return a.api.try(query, a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(first)))
	})
	a.Matrices = a.shapesOf(shapes, componentTypeFloat16KHR, componentTypeFloat32KHR)
	if shaderInt8 {
		a.ByteMatrices = slices.DeleteFunc(a.shapesOf(shapes, componentTypeSint8KHR, componentTypeSint32KHR), func(m [3]int) bool {
			return !slices.ContainsFunc(a.Matrices, func(floats [3]int) bool { return floats[0] == m[0] && floats[1] == m[1] })
		})
	}
	return err
}

// shapesOf picks the products of a subgroup that have these component types, and do not saturate.
func (a *Adapter) shapesOf(listed []cooperativeMatrixPropertiesKHR, factors, sums uint32) (shapes [][3]int) {
	for _, s := range listed {
		// Lavapipe gives each thread a column. It lists 8×8 for subgroups of 16 too, and then crashes compiling one.
		if a.Software && int(s.NSize) != a.Subgroup {
			continue
		}
		if s.AType == factors && s.BType == factors && s.CType == sums && s.ResultType == sums &&
			s.Scope == scopeSubgroupKHR && s.SaturatingAccumulation == 0 {
			shapes = append(shapes, [3]int{int(s.MSize), int(s.NSize), int(s.KSize)})
		}
	}
	return shapes
}

func (a *Adapter) enableSubgroups(f *features) {
	if !a.Shuffles {
		return
	}
	if f.size.ComputeFullSubgroups = 1; a.pinned {
		f.size.SubgroupSizeControl = 1
	}
	if len(a.Matrices) > 0 {
		f.matrix.CooperativeMatrix, f.half.ShaderFloat16, f.model.VulkanMemoryModel = 1, 1, 1
	}
	if len(a.ByteMatrices) > 0 {
		f.half.ShaderInt8 = 1
	}
}

// fixSubgroups asks for full subgroups. Before SPIR-V 1.6 their size is then the adapter's, but it is named too
// where it can be.
func (a *Adapter) fixSubgroups(stage *pipelineShaderStageCreateInfo) {
	if stage.Flags |= pipelineShaderStageCreateRequireFullSubgroupsBit; a.pinned {
		size := &pipelineShaderStageRequiredSubgroupSizeCreateInfo{typed(structureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo), uint32(a.Subgroup)}
		stage.chain(&size.baseOutStructure)
	}
}

// usesSubgroups reports whether a module declares SPIR-V's GroupNonUniform capability. Capabilities come first.
func usesSubgroups(words []uint32) bool {
	const headerWords, opCapability, groupNonUniform = 5, 2<<16 | 17, 61
	for instruction := range slices.Chunk(words[headerWords:], 2) {
		if len(instruction) < 2 || instruction[0] != opCapability {
			break
		}
		if instruction[1] == groupNonUniform {
			return true
		}
	}
	return false
}
