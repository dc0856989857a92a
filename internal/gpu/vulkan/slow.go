package vulkan

import (
	"slices"
	"unsafe"
)

// A model is what tells a GPU's maker and generation.
type model struct {
	driver                  uint32
	narrowest               int // subgroup
	signedDots, anySignDots bool
}

// queryModel takes whether the adapter can name its driver.
func (a *Adapter) queryModel(named bool) model {
	all := physicalDeviceProperties2{baseOutStructure: typed(structureTypePhysicalDeviceProperties2)}
	driver := physicalDeviceDriverProperties{baseOutStructure: typed(structureTypePhysicalDeviceDriverProperties)}
	dot := physicalDeviceShaderIntegerDotProductProperties{baseOutStructure: typed(structureTypePhysicalDeviceShaderIntegerDotProductProperties)}
	size := physicalDeviceSubgroupSizeControlProperties{baseOutStructure: typed(structureTypePhysicalDeviceSubgroupSizeControlProperties)}
	if named {
		all.chain(&driver.baseOutStructure)
	}
	if slices.Contains(a.extensions, dotExtension) {
		all.chain(&dot.baseOutStructure)
	}
	if slices.Contains(a.extensions, sizeExtension) {
		all.chain(&size.baseOutStructure)
	}
	a.api.do("vkGetPhysicalDeviceProperties2", a.handle, uintptr(unsafe.Pointer(&all)))
	return model{
		driver: driver.DriverID, narrowest: int(size.MinSubgroupSize),
		signedDots:  dot.IntegerDotProduct4x8BitPackedSignedAccelerated != 0,
		anySignDots: dot.IntegerDotProduct4x8BitPackedMixedSignednessAccelerated != 0,
	}
}

// dropSlowFeatures goes without those that a driver offers and the GPU does not have. A software driver keeps them, as all
// of its features are emulated.
func (a *Adapter) dropSlowFeatures(m model) {
	a.Dot = a.Dot && (m.signedDots || a.Software)
	if !m.hasMatrixUnit() {
		a.Matrices, a.ByteMatrices = nil, nil
	}
}

// hasMatrixUnit reports whether cooperative matrices, if the driver lists them, are worth using.
func (m model) hasMatrixUnit() bool {
	switch m.driver {
	case driverIDAMDProprietary, driverIDAMDOpenSource: // RDNA 3 brought the unit, and dot products of mixed signs with it
		return m.anySignDots
	case driverIDIntelProprietaryWindows, driverIDIntelOpenSourceMesa: // Xe2 is the first to gain, and has no subgroups of 8
		return m.narrowest >= 16
	}
	return true
}
