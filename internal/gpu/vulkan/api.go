package vulkan

import "unsafe"

// This file is the part of vulkan_core.h that the package uses. Every name is the header's, less its prefix and its
// underscores, and a test checks each value, offset and size against it.

// handle is any Vulkan object. All are 64 bits wide on the systems that the package runs on.
type handle = uintptr

const (
	apiVersion11 = 1<<22 | 1<<12

	errorOutOfHostMemory      = -1
	errorOutOfDeviceMemory    = -2
	errorInitializationFailed = -3
	errorDeviceLost           = -4
	errorMemoryMapFailed      = -5
	errorLayerNotPresent      = -6
	errorExtensionNotPresent  = -7
	errorFeatureNotPresent    = -8
	errorIncompatibleDriver   = -9
	errorTooManyObjects       = -10

	structureTypeApplicationInfo                               = 0
	structureTypeInstanceCreateInfo                            = 1
	structureTypeDeviceQueueCreateInfo                         = 2
	structureTypeDeviceCreateInfo                              = 3
	structureTypeSubmitInfo                                    = 4
	structureTypeMemoryAllocateInfo                            = 5
	structureTypeQueryPoolCreateInfo                           = 11
	structureTypePipelineCacheCreateInfo                       = 17
	structureTypeBufferCreateInfo                              = 12
	structureTypeShaderModuleCreateInfo                        = 16
	structureTypePipelineShaderStageCreateInfo                 = 18
	structureTypeComputePipelineCreateInfo                     = 29
	structureTypePipelineLayoutCreateInfo                      = 30
	structureTypeDescriptorSetLayoutCreateInfo                 = 32
	structureTypeDescriptorPoolCreateInfo                      = 33
	structureTypeDescriptorSetAllocateInfo                     = 34
	structureTypeWriteDescriptorSet                            = 35
	structureTypeCommandPoolCreateInfo                         = 39
	structureTypeCommandBufferAllocateInfo                     = 40
	structureTypeCommandBufferBeginInfo                        = 42
	structureTypeMemoryBarrier                                 = 46
	structureTypePhysicalDeviceFeatures2                       = 1000059000
	structureTypePhysicalDeviceProperties2                     = 1000059001
	structureTypePhysicalDevice16BitStorageFeatures            = 1000083000
	structureTypePhysicalDeviceIDProperties                    = 1000071004
	structureTypePhysicalDeviceSubgroupProperties              = 1000094000
	structureTypePhysicalDevice8BitStorageFeatures             = 1000177000
	structureTypePhysicalDeviceShaderIntegerDotProductFeatures = 1000280000

	structureTypePhysicalDeviceShaderFloat16Int8Features           = 1000082000
	structureTypePhysicalDeviceVulkanMemoryModelFeatures           = 1000211000
	structureTypePhysicalDeviceSubgroupSizeControlProperties       = 1000225000
	structureTypePipelineShaderStageRequiredSubgroupSizeCreateInfo = 1000225001
	structureTypePhysicalDeviceSubgroupSizeControlFeatures         = 1000225002
	structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR        = 1000506000
	structureTypeCooperativeMatrixPropertiesKHR                    = 1000506001
	structureTypePhysicalDeviceCooperativeMatrixPropertiesKHR      = 1000506002

	structureTypePhysicalDeviceMemoryProperties2                 = 1000059006
	structureTypePhysicalDeviceDriverProperties                  = 1000196000
	structureTypePhysicalDeviceMemoryBudgetPropertiesEXT         = 1000237000
	structureTypePhysicalDeviceShaderIntegerDotProductProperties = 1000280001

	driverIDAMDProprietary          = 1
	driverIDAMDOpenSource           = 2
	driverIDIntelProprietaryWindows = 5
	driverIDIntelOpenSourceMesa     = 6

	subgroupFeatureBasicBit                          = 1
	subgroupFeatureShuffleBit                        = 0x10
	pipelineShaderStageCreateRequireFullSubgroupsBit = 2
	componentTypeFloat16KHR                          = 0
	componentTypeFloat32KHR                          = 1
	componentTypeSint8KHR                            = 3
	componentTypeSint32KHR                           = 5
	scopeSubgroupKHR                                 = 3

	instanceCreateEnumeratePortabilityBitKHR = 1
	physicalDeviceTypeDiscreteGPU            = 2
	physicalDeviceTypeCPU                    = 4
	queueGraphicsBit                         = 1
	queueComputeBit                          = 2

	memoryPropertyDeviceLocalBit  = 1
	memoryPropertyHostVisibleBit  = 2
	memoryPropertyHostCoherentBit = 4
	memoryPropertyHostCachedBit   = 8
	memoryHeapDeviceLocalBit      = 1
	bufferUsageTransferSrcBit     = 1
	bufferUsageTransferDstBit     = 2
	bufferUsageStorageBufferBit   = 0x20

	descriptorTypeStorageBuffer = 7
	shaderStageComputeBit       = 0x20
	pipelineBindPointCompute    = 1

	pipelineStageComputeShaderBit = 0x800
	pipelineStageTransferBit      = 0x1000
	pipelineStageBottomOfPipeBit  = 0x2000
	pipelineStageHostBit          = 0x4000
	accessShaderReadBit           = 0x20
	accessShaderWriteBit          = 0x40
	accessTransferReadBit         = 0x800
	accessTransferWriteBit        = 0x1000
	accessHostReadBit             = 0x2000

	queryTypeTimestamp = 2
	queryResult64Bit   = 1
	queryResultWaitBit = 2
)

// baseOutStructure starts every struct that can be chained.
type baseOutStructure struct {
	SType uint32
	PNext unsafe.Pointer
}

type applicationInfo struct {
	baseOutStructure
	PApplicationName          *byte
	ApplicationVersion        uint32
	PEngineName               *byte
	EngineVersion, APIVersion uint32
}

type instanceCreateInfo struct {
	baseOutStructure
	Flags                   uint32
	PApplicationInfo        *applicationInfo
	EnabledLayerCount       uint32
	PpEnabledLayerNames     **byte
	EnabledExtensionCount   uint32
	PpEnabledExtensionNames **byte
}

type extensionProperties struct {
	ExtensionName [256]byte
	SpecVersion   uint32
}

type physicalDeviceProperties2 struct {
	baseOutStructure
	Properties physicalDeviceProperties
}

type physicalDeviceProperties struct {
	APIVersion, DriverVersion, VendorID, DeviceID, DeviceType uint32
	DeviceName                                                [256]byte
	PipelineCacheUUID                                         [16]byte
	Limits                                                    physicalDeviceLimits
	SparseProperties                                          [5]uint32
}

type physicalDeviceLimits struct {
	_                                           [7]uint32
	MaxStorageBufferRange, MaxPushConstantsSize uint32
	_                                           [10]uint32
	MaxPerStageDescriptorStorageBuffers         uint32
	_                                           [34]uint32
	MaxComputeSharedMemorySize                  uint32
	MaxComputeWorkGroupCount                    [3]uint32
	MaxComputeWorkGroupInvocations              uint32
	MaxComputeWorkGroupSize                     [3]uint32
	_                                           [10]uint64
	MinStorageBufferOffsetAlignment             uint64
	_                                           [22]uint32
	TimestampPeriod                             float32
	_                                           [19]uint32
}

type physicalDeviceIDProperties struct {
	baseOutStructure
	DeviceUUID [16]byte
	_          [32]byte
}

type physicalDeviceSubgroupProperties struct {
	baseOutStructure
	SubgroupSize, SupportedStages, SupportedOperations, QuadOperationsInAllStages uint32
}

type physicalDeviceDriverProperties struct {
	baseOutStructure
	DriverID uint32
	_        [516]byte
}

type physicalDeviceShaderIntegerDotProductProperties struct {
	baseOutStructure
	_                                                       [4]uint32
	IntegerDotProduct4x8BitPackedSignedAccelerated          uint32
	IntegerDotProduct4x8BitPackedMixedSignednessAccelerated uint32
	_                                                       [24]uint32
}

type physicalDeviceFeatures2 struct {
	baseOutStructure
	Features [55]uint32
}

type physicalDevice16BitStorageFeatures struct {
	baseOutStructure
	StorageBuffer16BitAccess uint32
	_                        [3]uint32
}

type physicalDevice8BitStorageFeatures struct {
	baseOutStructure
	StorageBuffer8BitAccess uint32
	_                       [2]uint32
}

type physicalDeviceShaderIntegerDotProductFeatures struct {
	baseOutStructure
	ShaderIntegerDotProduct uint32
}

type physicalDeviceShaderFloat16Int8Features struct {
	baseOutStructure
	ShaderFloat16, ShaderInt8 uint32
}

type physicalDeviceVulkanMemoryModelFeatures struct {
	baseOutStructure
	VulkanMemoryModel uint32
	_                 [2]uint32
}

type physicalDeviceSubgroupSizeControlFeatures struct {
	baseOutStructure
	SubgroupSizeControl, ComputeFullSubgroups uint32
}

type physicalDeviceSubgroupSizeControlProperties struct {
	baseOutStructure
	MinSubgroupSize, MaxSubgroupSize, MaxComputeWorkgroupSubgroups, RequiredSubgroupSizeStages uint32
}

type pipelineShaderStageRequiredSubgroupSizeCreateInfo struct {
	baseOutStructure
	RequiredSubgroupSize uint32
}

type physicalDeviceCooperativeMatrixFeaturesKHR struct {
	baseOutStructure
	CooperativeMatrix, CooperativeMatrixRobustBufferAccess uint32
}

type physicalDeviceCooperativeMatrixPropertiesKHR struct {
	baseOutStructure
	CooperativeMatrixSupportedStages uint32
}

type cooperativeMatrixPropertiesKHR struct {
	baseOutStructure
	MSize, NSize, KSize             uint32
	AType, BType, CType, ResultType uint32
	SaturatingAccumulation, Scope   uint32
}

type queueFamilyProperties struct {
	QueueFlags, QueueCount, TimestampValidBits uint32
	MinImageTransferGranularity                [3]uint32
}

type deviceQueueCreateInfo struct {
	baseOutStructure
	Flags, QueueFamilyIndex, QueueCount uint32
	PQueuePriorities                    *float32
}

type deviceCreateInfo struct {
	baseOutStructure
	Flags, QueueCreateInfoCount uint32
	PQueueCreateInfos           *deviceQueueCreateInfo
	EnabledLayerCount           uint32
	PpEnabledLayerNames         **byte
	EnabledExtensionCount       uint32
	PpEnabledExtensionNames     **byte
	PEnabledFeatures            unsafe.Pointer
}

type physicalDeviceMemoryProperties struct {
	MemoryTypeCount uint32
	MemoryTypes     [32]memoryType
	MemoryHeapCount uint32
	MemoryHeaps     [16]memoryHeap
}

type physicalDeviceMemoryProperties2 struct {
	baseOutStructure
	MemoryProperties physicalDeviceMemoryProperties
}

type physicalDeviceMemoryBudgetPropertiesEXT struct {
	baseOutStructure
	HeapBudget, HeapUsage [16]uint64
}

type memoryType struct{ PropertyFlags, HeapIndex uint32 }

type memoryHeap struct {
	Size  uint64
	Flags uint32
}

type bufferCreateInfo struct {
	baseOutStructure
	Flags                                     uint32
	Size                                      uint64
	Usage, SharingMode, QueueFamilyIndexCount uint32
	PQueueFamilyIndices                       *uint32
}

type memoryRequirements struct {
	Size, Alignment uint64
	MemoryTypeBits  uint32
}

type memoryAllocateInfo struct {
	baseOutStructure
	AllocationSize  uint64
	MemoryTypeIndex uint32
}

type shaderModuleCreateInfo struct {
	baseOutStructure
	Flags    uint32
	CodeSize uintptr
	PCode    *uint32
}

type descriptorSetLayoutBinding struct {
	Binding, DescriptorType, DescriptorCount, StageFlags uint32
	PImmutableSamplers                                   *handle
}

type descriptorSetLayoutCreateInfo struct {
	baseOutStructure
	Flags, BindingCount uint32
	PBindings           *descriptorSetLayoutBinding
}

type pushConstantRange struct{ StageFlags, Offset, Size uint32 }

type pipelineLayoutCreateInfo struct {
	baseOutStructure
	Flags, SetLayoutCount  uint32
	PSetLayouts            *handle
	PushConstantRangeCount uint32
	PPushConstantRanges    *pushConstantRange
}

type pipelineShaderStageCreateInfo struct {
	baseOutStructure
	Flags, Stage        uint32
	Module              handle
	PName               *byte
	PSpecializationInfo unsafe.Pointer
}

type computePipelineCreateInfo struct {
	baseOutStructure
	Flags                      uint32
	Stage                      pipelineShaderStageCreateInfo
	Layout, BasePipelineHandle handle
	BasePipelineIndex          int32
}

type descriptorPoolSize struct{ Type, DescriptorCount uint32 }

type descriptorPoolCreateInfo struct {
	baseOutStructure
	Flags, MaxSets, PoolSizeCount uint32
	PPoolSizes                    *descriptorPoolSize
}

type descriptorSetAllocateInfo struct {
	baseOutStructure
	DescriptorPool     handle
	DescriptorSetCount uint32
	PSetLayouts        *handle
}

type descriptorBufferInfo struct {
	Buffer        handle
	Offset, Range uint64
}

type writeDescriptorSet struct {
	baseOutStructure
	DstSet                                                       handle
	DstBinding, DstArrayElement, DescriptorCount, DescriptorType uint32
	PImageInfo                                                   unsafe.Pointer
	PBufferInfo                                                  *descriptorBufferInfo
	PTexelBufferView                                             *handle
}

type commandPoolCreateInfo struct {
	baseOutStructure
	Flags, QueueFamilyIndex uint32
}

type commandBufferAllocateInfo struct {
	baseOutStructure
	CommandPool               handle
	Level, CommandBufferCount uint32
}

type commandBufferBeginInfo struct {
	baseOutStructure
	Flags            uint32
	PInheritanceInfo unsafe.Pointer
}

type memoryBarrier struct {
	baseOutStructure
	SrcAccessMask, DstAccessMask uint32
}

type submitInfo struct {
	baseOutStructure
	WaitSemaphoreCount   uint32
	PWaitSemaphores      *handle
	PWaitDstStageMask    *uint32
	CommandBufferCount   uint32
	PCommandBuffers      *handle
	SignalSemaphoreCount uint32
	PSignalSemaphores    *handle
}

type bufferCopy struct{ SrcOffset, DstOffset, Size uint64 }

type queryPoolCreateInfo struct {
	baseOutStructure
	Flags, QueryType, QueryCount, PipelineStatistics uint32
}

type pipelineCacheCreateInfo struct {
	baseOutStructure
	Flags           uint32
	InitialDataSize uintptr
	PInitialData    unsafe.Pointer
}
