//go:build cgo && linux

package otherhost

import (
	"encoding/binary"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/vulkan-go/vulkan"
)

// host is a plain Vulkan 1.1 device, with no feature or extension. What it makes lasts until the test ends.
type host struct {
	t       *testing.T
	adapter vulkan.PhysicalDevice
	device  vulkan.Device
}

// family is lavapipe's only family of queues.
const family = 0

func (h *host) must(result vulkan.Result) {
	h.t.Helper()
	check(h.t, vulkan.Error(result))
}

// create calls a function of the usual form, and sees to the object's end.
func create[Info, Object any](
	h *host, info Info,
	begin func(vulkan.Device, *Info, *vulkan.AllocationCallbacks, *Object) vulkan.Result,
	end func(vulkan.Device, Object, *vulkan.AllocationCallbacks),
) (object Object) {
	h.t.Helper()
	h.must(begin(h.device, &info, nil, &object))
	h.t.Cleanup(func() { end(h.device, object, nil) })
	return object
}

func newHost(t *testing.T) *host {
	// The binding itself would look for libvulkan.so, which only development packages install.
	library, err := purego.Dlopen("libvulkan.so.1", purego.RTLD_NOW)
	check(t, err)
	lookUp, err := purego.Dlsym(library, "vkGetInstanceProcAddr")
	check(t, err)
	vulkan.SetGetInstanceProcAddr(*(*unsafe.Pointer)(unsafe.Pointer(&lookUp)))
	check(t, vulkan.Init())

	h := &host{t: t}
	var instance vulkan.Instance
	h.must(vulkan.CreateInstance(&vulkan.InstanceCreateInfo{
		SType:             vulkan.StructureTypeInstanceCreateInfo,
		PApplicationInfo:  &vulkan.ApplicationInfo{SType: vulkan.StructureTypeApplicationInfo, ApiVersion: vulkan.MakeVersion(1, 1, 0)},
		EnabledLayerCount: 1, PpEnabledLayerNames: []string{"VK_LAYER_KHRONOS_validation\x00"},
	}, nil, &instance))
	check(t, vulkan.InitInstance(instance))
	t.Cleanup(func() { vulkan.DestroyInstance(instance, nil) })

	adapters := make([]vulkan.PhysicalDevice, 1)
	h.must(vulkan.EnumeratePhysicalDevices(instance, new(uint32(1)), adapters))
	var device vulkan.Device
	h.must(vulkan.CreateDevice(adapters[0], &vulkan.DeviceCreateInfo{
		SType: vulkan.StructureTypeDeviceCreateInfo, QueueCreateInfoCount: 1,
		PQueueCreateInfos: []vulkan.DeviceQueueCreateInfo{{
			SType: vulkan.StructureTypeDeviceQueueCreateInfo, QueueFamilyIndex: family, QueueCount: 1, PQueuePriorities: []float32{1},
		}},
	}, nil, &device))
	t.Cleanup(func() { vulkan.DestroyDevice(device, nil) })
	h.adapter, h.device = adapters[0], device
	return h
}

// upload returns a buffer that holds the values, and the host's view of it.
func (h *host) upload(values []float32) (vulkan.Buffer, []float32) {
	const visible = vulkan.MemoryPropertyFlags(vulkan.MemoryPropertyHostVisibleBit | vulkan.MemoryPropertyHostCoherentBit)
	buffer := create(h, vulkan.BufferCreateInfo{
		SType: vulkan.StructureTypeBufferCreateInfo, Size: vulkan.DeviceSize(4 * len(values)), Usage: vulkan.BufferUsageFlags(vulkan.BufferUsageStorageBufferBit),
	}, vulkan.CreateBuffer, vulkan.DestroyBuffer)
	var needs vulkan.MemoryRequirements
	vulkan.GetBufferMemoryRequirements(h.device, buffer, &needs)
	needs.Deref()
	var offered vulkan.PhysicalDeviceMemoryProperties
	vulkan.GetPhysicalDeviceMemoryProperties(h.adapter, &offered)
	offered.Deref()
	kind := slices.IndexFunc(offered.MemoryTypes[:offered.MemoryTypeCount], func(kind vulkan.MemoryType) bool {
		kind.Deref()
		return kind.PropertyFlags&visible == visible
	})
	memory := create(h, vulkan.MemoryAllocateInfo{
		SType: vulkan.StructureTypeMemoryAllocateInfo, AllocationSize: needs.Size, MemoryTypeIndex: uint32(kind),
	}, vulkan.AllocateMemory, vulkan.FreeMemory)
	h.must(vulkan.BindBufferMemory(h.device, buffer, memory, 0))
	var first unsafe.Pointer
	h.must(vulkan.MapMemory(h.device, memory, 0, needs.Size, 0, &first))
	view := unsafe.Slice((*float32)(first), len(values))
	copy(view, values)
	return buffer, view
}

const compute = vulkan.ShaderStageFlags(vulkan.ShaderStageComputeBit)

// bind uploads the arrays, and returns a set with array i at binding i. Each array is replaced by its view.
func (h *host) bind(arrays [][]float32) (set vulkan.DescriptorSet, layout vulkan.DescriptorSetLayout) {
	const storage = vulkan.DescriptorTypeStorageBuffer
	n := uint32(len(arrays))
	var bindings []vulkan.DescriptorSetLayoutBinding
	for i := range n {
		bindings = append(bindings, vulkan.DescriptorSetLayoutBinding{Binding: i, DescriptorType: storage, DescriptorCount: 1, StageFlags: compute})
	}
	layout = create(h, vulkan.DescriptorSetLayoutCreateInfo{
		SType: vulkan.StructureTypeDescriptorSetLayoutCreateInfo, BindingCount: n, PBindings: bindings,
	}, vulkan.CreateDescriptorSetLayout, vulkan.DestroyDescriptorSetLayout)
	pool := create(h, vulkan.DescriptorPoolCreateInfo{
		SType: vulkan.StructureTypeDescriptorPoolCreateInfo, MaxSets: 1,
		PoolSizeCount: 1, PPoolSizes: []vulkan.DescriptorPoolSize{{Type: storage, DescriptorCount: n}},
	}, vulkan.CreateDescriptorPool, vulkan.DestroyDescriptorPool)
	h.must(vulkan.AllocateDescriptorSets(h.device, &vulkan.DescriptorSetAllocateInfo{
		SType: vulkan.StructureTypeDescriptorSetAllocateInfo, DescriptorPool: pool,
		DescriptorSetCount: 1, PSetLayouts: []vulkan.DescriptorSetLayout{layout},
	}, &set))
	for i := range n {
		var buffer vulkan.Buffer
		buffer, arrays[i] = h.upload(arrays[i])
		vulkan.UpdateDescriptorSets(h.device, 1, []vulkan.WriteDescriptorSet{{
			SType: vulkan.StructureTypeWriteDescriptorSet, DstSet: set, DstBinding: i, DescriptorCount: 1, DescriptorType: storage,
			PBufferInfo: []vulkan.DescriptorBufferInfo{{Buffer: buffer, Range: vulkan.DeviceSize(vulkan.WholeSize)}},
		}}, 0, nil)
	}
	return set, layout
}

func (h *host) compile(code []byte, set vulkan.DescriptorSetLayout, pushBytes uint32) (vulkan.Pipeline, vulkan.PipelineLayout) {
	words := make([]uint32, len(code)/4)
	_, err := binary.Decode(code, binary.LittleEndian, words)
	check(h.t, err)
	module := create(h, vulkan.ShaderModuleCreateInfo{
		SType: vulkan.StructureTypeShaderModuleCreateInfo, CodeSize: uint(len(code)), PCode: words,
	}, vulkan.CreateShaderModule, vulkan.DestroyShaderModule)
	layout := create(h, vulkan.PipelineLayoutCreateInfo{
		SType: vulkan.StructureTypePipelineLayoutCreateInfo, SetLayoutCount: 1, PSetLayouts: []vulkan.DescriptorSetLayout{set},
		PushConstantRangeCount: 1, PPushConstantRanges: []vulkan.PushConstantRange{{StageFlags: compute, Size: pushBytes}},
	}, vulkan.CreatePipelineLayout, vulkan.DestroyPipelineLayout)
	pipelines := make([]vulkan.Pipeline, 1)
	h.must(vulkan.CreateComputePipelines(h.device, vulkan.NullPipelineCache, 1, []vulkan.ComputePipelineCreateInfo{{
		SType: vulkan.StructureTypeComputePipelineCreateInfo, Layout: layout,
		Stage: vulkan.PipelineShaderStageCreateInfo{
			SType: vulkan.StructureTypePipelineShaderStageCreateInfo, Stage: vulkan.ShaderStageComputeBit, Module: module, PName: "main\x00",
		},
	}}, nil, pipelines))
	h.t.Cleanup(func() { vulkan.DestroyPipeline(h.device, pipelines[0], nil) })
	return pipelines[0], layout
}

// run dispatches a shader once, and returns the arrays as it leaves them.
func (h *host) run(code []byte, l launch) [][]float32 {
	arrays, pushBytes := slices.Clone(l.arrays), uint32(4*len(l.push))
	set, setLayout := h.bind(arrays)
	pipeline, layout := h.compile(code, setLayout, pushBytes)
	pool := create(h, vulkan.CommandPoolCreateInfo{
		SType: vulkan.StructureTypeCommandPoolCreateInfo, QueueFamilyIndex: family,
	}, vulkan.CreateCommandPool, vulkan.DestroyCommandPool)
	commands := make([]vulkan.CommandBuffer, 1)
	h.must(vulkan.AllocateCommandBuffers(h.device, &vulkan.CommandBufferAllocateInfo{
		SType: vulkan.StructureTypeCommandBufferAllocateInfo, CommandPool: pool, CommandBufferCount: 1,
	}, commands))

	c := commands[0]
	h.must(vulkan.BeginCommandBuffer(c, &vulkan.CommandBufferBeginInfo{SType: vulkan.StructureTypeCommandBufferBeginInfo}))
	vulkan.CmdBindPipeline(c, vulkan.PipelineBindPointCompute, pipeline)
	vulkan.CmdBindDescriptorSets(c, vulkan.PipelineBindPointCompute, layout, 0, 1, []vulkan.DescriptorSet{set}, 0, nil)
	vulkan.CmdPushConstants(c, layout, compute, 0, pushBytes, unsafe.Pointer(&l.push[0]))
	vulkan.CmdDispatch(c, l.grid[0], l.grid[1], l.grid[2])
	vulkan.CmdPipelineBarrier(c, vulkan.PipelineStageFlags(vulkan.PipelineStageComputeShaderBit), vulkan.PipelineStageFlags(vulkan.PipelineStageHostBit), 0,
		1, []vulkan.MemoryBarrier{{
			SType:         vulkan.StructureTypeMemoryBarrier,
			SrcAccessMask: vulkan.AccessFlags(vulkan.AccessShaderWriteBit), DstAccessMask: vulkan.AccessFlags(vulkan.AccessHostReadBit),
		}}, 0, nil, 0, nil)
	h.must(vulkan.EndCommandBuffer(c))

	var queue vulkan.Queue
	vulkan.GetDeviceQueue(h.device, family, 0, &queue)
	h.must(vulkan.QueueSubmit(queue, 1, []vulkan.SubmitInfo{{
		SType: vulkan.StructureTypeSubmitInfo, CommandBufferCount: 1, PCommandBuffers: commands,
	}}, vulkan.NullFence))
	h.must(vulkan.QueueWaitIdle(queue))
	return arrays
}
