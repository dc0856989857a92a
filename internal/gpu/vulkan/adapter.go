package vulkan

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/tune/sidecar"
)

// Adapter is a physical device. It holds nothing that must be closed.
type Adapter struct {
	catalogue.Adapter
	Name     string
	Discrete bool // it has memory of its own
	Memory   int  // bytes in the heaps that it works in

	// Unfit says why the adapter cannot serve, if it cannot. Only Name and Software are then sure.
	Unfit error

	version   uint32   // of its driver, in the vendor's own encoding
	cacheID   [16]byte // changes whenever its compiled pipelines no longer hold
	limits    hal.Limits
	bindings  int // the most storage buffers in a shader
	pushBytes int // the most in push constants

	api        *functions
	handle     handle
	index      int // in the loader's list
	uuid       [16]byte
	family     uint32
	extensions []string
	pinned     bool    // a pipeline can name its subgroups' size
	tick       float64 // nanoseconds in a unit of its timestamps
	tickBits   uint32  // that count; 0 if it has none
	memory     physicalDeviceMemoryProperties
}

// Info is what planning needs to know of the adapter.
func (a Adapter) Info() hal.Info {
	features := []string{fmt.Sprint("subgroups of ", a.Subgroup)}
	if a.Dot {
		features = append(features, "integer dot")
	}
	if a.NarrowStores {
		features = append(features, "narrow stores")
	}
	if a.Shuffles {
		features = append(features, "shuffles")
	}
	for _, m := range a.Matrices {
		features = append(features, fmt.Sprintf("%dx%dx%d matrices", m[0], m[1], m[2]))
	}
	for _, m := range a.ByteMatrices {
		features = append(features, fmt.Sprintf("%dx%dx%d int8 matrices", m[0], m[1], m[2]))
	}
	return hal.Info{
		Box:    sidecar.Box{Device: "vulkan", Model: a.Name, Driver: fmt.Sprintf("%#x", a.version), Features: features},
		Target: catalogue.ForAdapter(a.Adapter), Memory: a.Memory, BindingBytes: a.limits.BindingBytes, Discrete: a.Discrete,
		Index: a.index, UUID: a.uuid, MaxGroups: a.limits.MaxGroups,
	}
}

func (f *functions) adapters() ([]Adapter, error) {
	handles, err := list(func(count *uint32, first *handle) error {
		return f.try("vkEnumeratePhysicalDevices", f.instance, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(first)))
	})
	if err != nil {
		return nil, err
	}
	adapters := make([]Adapter, len(handles))
	for i, h := range handles {
		adapters[i] = Adapter{api: f, handle: h, index: i}
		adapters[i].Unfit = adapters[i].query()
	}
	return adapters, nil
}

const (
	dotExtension    = "VK_KHR_shader_integer_dot_product"
	byteExtension   = "VK_KHR_8bit_storage"
	sizeExtension   = "VK_EXT_subgroup_size_control"
	halfExtension   = "VK_KHR_shader_float16_int8"
	modelExtension  = "VK_KHR_vulkan_memory_model"
	matrixExtension = "VK_KHR_cooperative_matrix"
	budgetExtension = "VK_EXT_memory_budget"
	driverExtension = "VK_KHR_driver_properties"
)

func (a *Adapter) query() error {
	all := physicalDeviceProperties2{baseOutStructure: typed(structureTypePhysicalDeviceProperties2)}
	p, limits := &all.Properties, &all.Properties.Limits
	a.api.do("vkGetPhysicalDeviceProperties", a.handle, uintptr(unsafe.Pointer(p)))
	a.Name, a.version, a.Software = dylib.GoString(&p.DeviceName[0]), p.DriverVersion, p.DeviceType == physicalDeviceTypeCPU
	if p.APIVersion < apiVersion11 {
		return errors.New("its driver is older than Vulkan 1.1")
	}
	subgroup := physicalDeviceSubgroupProperties{baseOutStructure: typed(structureTypePhysicalDeviceSubgroupProperties)}
	id := physicalDeviceIDProperties{baseOutStructure: typed(structureTypePhysicalDeviceIDProperties)}
	all.chain(&subgroup.baseOutStructure)
	all.chain(&id.baseOutStructure)
	a.api.do("vkGetPhysicalDeviceProperties2", a.handle, uintptr(unsafe.Pointer(&all)))
	a.uuid = id.DeviceUUID
	a.Subgroup, a.Shared = int(subgroup.SubgroupSize), int(limits.MaxComputeSharedMemorySize)
	a.Threads = int(min(limits.MaxComputeWorkGroupInvocations, limits.MaxComputeWorkGroupSize[0]))
	a.bindings, a.pushBytes = int(limits.MaxPerStageDescriptorStorageBuffers), int(limits.MaxPushConstantsSize)
	a.limits = hal.Limits{
		MinGroups: 1, BindingBytes: int(limits.MaxStorageBufferRange &^ 3), // A binding is rounded up to whole words.
		BindingUnit: max(int(limits.MinStorageBufferOffsetAlignment), 4), TransferUnit: 4,
	}
	for i, most := range limits.MaxComputeWorkGroupCount {
		a.limits.MaxGroups[i] = int(most)
	}

	offered, err := list(func(count *uint32, first *extensionProperties) error {
		return a.api.try("vkEnumerateDeviceExtensionProperties", a.handle, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(first)))
	})
	if err != nil {
		return err
	}
	a.extensions = among(offered, dotExtension, byteExtension, sizeExtension, halfExtension, modelExtension, matrixExtension, budgetExtension,
		"VK_KHR_portability_subset") // which must be enabled if offered
	f := a.features()
	a.api.do("vkGetPhysicalDeviceFeatures2", a.handle, uintptr(unsafe.Pointer(&f.head)))
	a.Dot = f.dot.ShaderIntegerDotProduct != 0
	a.NarrowStores = f.bytes.StorageBuffer8BitAccess != 0 && f.halves.StorageBuffer16BitAccess != 0
	if err := a.querySubgroups(subgroup, f); err != nil {
		return err
	}
	a.dropSlowFeatures(a.queryModel(len(among(offered, driverExtension)) > 0))

	families, _ := list(func(count *uint32, first *queueFamilyProperties) error {
		a.api.do("vkGetPhysicalDeviceQueueFamilyProperties", a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(first)))
		return nil
	})
	family := computeFamily(families)
	if family < 0 {
		return errors.New("it has no compute queue")
	}
	a.family, a.tick, a.tickBits = uint32(family), float64(limits.TimestampPeriod), families[family].TimestampValidBits

	a.Discrete, a.cacheID = p.DeviceType == physicalDeviceTypeDiscreteGPU, p.PipelineCacheUUID
	a.api.do("vkGetPhysicalDeviceMemoryProperties", a.handle, uintptr(unsafe.Pointer(&a.memory)))
	for _, heap := range a.heaps() {
		a.Memory += int(a.memory.MemoryHeaps[heap].Size)
	}
	const bindings = 7 // attention's; the delta rule takes one more, which is found out when it is compiled
	if least := catalogue.Baseline(); a.Threads < least.Threads || a.Shared < least.Scratch || a.bindings < bindings {
		return fmt.Errorf("a shader may have %d threads, %d bytes of shared memory and %d buffers, and needs %d, %d and %d",
			a.Threads, a.Shared, a.bindings, least.Threads, least.Scratch, bindings)
	}
	return nil
}

// computeFamily returns a family of queues that can compute, or -1. One that cannot also draw is not behind the desktop's
// work, and is taken if it has timestamps.
func computeFamily(families []queueFamilyProperties) int {
	own := slices.IndexFunc(families, func(f queueFamilyProperties) bool {
		return f.QueueFlags&(queueComputeBit|queueGraphicsBit) == queueComputeBit && f.TimestampValidBits > 0
	})
	if own >= 0 {
		return own
	}
	return slices.IndexFunc(families, func(f queueFamilyProperties) bool { return f.QueueFlags&queueComputeBit != 0 })
}

// features is a chain of the feature structs that the adapter understands, all switched off.
type features struct {
	head   physicalDeviceFeatures2
	halves physicalDevice16BitStorageFeatures
	bytes  physicalDevice8BitStorageFeatures
	dot    physicalDeviceShaderIntegerDotProductFeatures
	size   physicalDeviceSubgroupSizeControlFeatures
	half   physicalDeviceShaderFloat16Int8Features
	model  physicalDeviceVulkanMemoryModelFeatures
	matrix physicalDeviceCooperativeMatrixFeaturesKHR
}

func (a *Adapter) features() *features {
	f := new(features)
	f.head.SType, f.halves.SType = structureTypePhysicalDeviceFeatures2, structureTypePhysicalDevice16BitStorageFeatures
	f.head.chain(&f.halves.baseOutStructure)
	offer := func(extension string, s *baseOutStructure, structureType uint32) {
		if s.SType = structureType; slices.Contains(a.extensions, extension) {
			f.head.chain(s)
		}
	}
	offer(byteExtension, &f.bytes.baseOutStructure, structureTypePhysicalDevice8BitStorageFeatures)
	offer(dotExtension, &f.dot.baseOutStructure, structureTypePhysicalDeviceShaderIntegerDotProductFeatures)
	offer(sizeExtension, &f.size.baseOutStructure, structureTypePhysicalDeviceSubgroupSizeControlFeatures)
	offer(halfExtension, &f.half.baseOutStructure, structureTypePhysicalDeviceShaderFloat16Int8Features)
	offer(modelExtension, &f.model.baseOutStructure, structureTypePhysicalDeviceVulkanMemoryModelFeatures)
	offer(matrixExtension, &f.matrix.baseOutStructure, structureTypePhysicalDeviceCooperativeMatrixFeaturesKHR)
	return f
}
