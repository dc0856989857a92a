// A Vulkan layer that makes a sound driver misbehave; faults.go says how. It sits above the validation layer, which
// therefore judges only the calls that are let through.
//
// The functions below a layer are the same for every instance and device of one driver, so one table serves them all.
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#define INSTANCE_HOOKS(X) \
	X(EnumeratePhysicalDevices) X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) \
	X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceMemoryProperties2) X(CreateDevice)
#define DEVICE_HOOKS(X) \
	X(GetBufferMemoryRequirements) X(AllocateMemory) X(FreeMemory) X(QueueSubmit) X(QueueWaitIdle) \
	X(CreateShaderModule) X(CreateComputePipelines) X(CmdBindPipeline) X(CmdDispatch)

#define FIELD(name) PFN_vk##name name;
static struct {
	FIELD(GetInstanceProcAddr) FIELD(GetDeviceProcAddr) INSTANCE_HOOKS(FIELD) DEVICE_HOOKS(FIELD)
} next;

static struct {
	uint64_t no_device, discrete, integrated, emulated_dot, driver, heap, room, budget, lost_from;
	char *drop, *crash, *hang;
} fault;

static _Atomic uint64_t allocated, submissions;

// Notes give a handle a number: the bytes of a memory object, or whether a module, a pipeline or a command buffer's
// bound pipeline is to be dropped. A handle that the driver uses again is noted again.
static struct note {
	const void *handle;
	uint64_t value;
	struct note *older;
} *notes[1021];
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t *note(const void *handle) {
	pthread_mutex_lock(&notes_lock);
	struct note **bucket = &notes[(uintptr_t)handle % (sizeof notes / sizeof *notes)], *n = *bucket;
	while (n && n->handle != handle) n = n->older;
	if (!n) {
		if (!(n = malloc(sizeof *n))) abort();
		*n = (struct note){handle, 0, *bucket};
		*bucket = n;
	}
	pthread_mutex_unlock(&notes_lock);
	return &n->value;
}

static uint64_t number(const char *variable) {
	const char *text = getenv(variable);
	return text ? strtoull(text, NULL, 10) : 0;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *instance) {
	fault.no_device = number("VKTEST_NO_DEVICE");
	fault.integrated = number("VKTEST_INTEGRATED");
	fault.discrete = number("VKTEST_DISCRETE") || fault.integrated; // both have two heaps
	fault.emulated_dot = number("VKTEST_EMULATED_DOT");
	fault.driver = number("VKTEST_DRIVER");
	fault.budget = number("VKTEST_BUDGET");
	fault.heap = number("VKTEST_HEAP");
	fault.room = number("VKTEST_ROOM");
	fault.lost_from = number("VKTEST_LOST_FROM");
	fault.drop = getenv("VKTEST_DROP");
	fault.crash = getenv("VKTEST_CRASH");
	fault.hang = getenv("VKTEST_HANG");
	submissions = 0;

	VkLayerInstanceCreateInfo *link = (void *)info->pNext;
	while (link->sType != VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
	next.GetInstanceProcAddr = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	VkResult result = ((PFN_vkCreateInstance)next.GetInstanceProcAddr(NULL, "vkCreateInstance"))(info, allocator, instance);
	if (result != VK_SUCCESS) return result;
#define LOAD(name) next.name = (PFN_vk##name)next.GetInstanceProcAddr(*instance, "vk" #name);
	INSTANCE_HOOKS(LOAD)
#undef LOAD
	return VK_SUCCESS;
}

static VkResult CreateDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator, VkDevice *device) {
	VkLayerDeviceCreateInfo *link = (void *)info->pNext;
	while (link->sType != VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO || link->function != VK_LAYER_LINK_INFO) link = (void *)link->pNext;
	next.GetDeviceProcAddr = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;
	VkResult result = next.CreateDevice(adapter, info, allocator, device);
	if (result != VK_SUCCESS) return result;
#define LOAD(name) next.name = (PFN_vk##name)next.GetDeviceProcAddr(*device, "vk" #name);
	DEVICE_HOOKS(LOAD)
#undef LOAD
	return VK_SUCCESS;
}

// What the device says it is.

static VkResult EnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *adapters) {
	if (!fault.no_device) return next.EnumeratePhysicalDevices(instance, count, adapters);
	*count = 0;
	return VK_SUCCESS;
}

static void retype(VkPhysicalDeviceProperties *p) {
	if (fault.discrete) p->deviceType = fault.integrated ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static void *chained(void *head, VkStructureType type) {
	VkBaseOutStructure *s = head;
	while (s && s->sType != type) s = s->pNext;
	return s;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice adapter, VkPhysicalDeviceProperties *p) {
	next.GetPhysicalDeviceProperties(adapter, p);
	retype(p);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice adapter, VkPhysicalDeviceProperties2 *p) {
	next.GetPhysicalDeviceProperties2(adapter, p);
	retype(&p->properties);
	VkPhysicalDeviceShaderIntegerDotProductProperties *dot = chained(p, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
	if (dot && fault.discrete) dot->integerDotProduct4x8BitPackedSignedAccelerated = !fault.emulated_dot;
	VkPhysicalDeviceDriverProperties *driver = chained(p, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
	if (driver && fault.driver) driver->driverID = fault.driver;
}

// Memory. Lavapipe has one type in one heap, which a discrete device shows as two of each.

enum { LOCAL, HOST };

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice adapter, VkPhysicalDeviceMemoryProperties *p) {
	next.GetPhysicalDeviceMemoryProperties(adapter, p);
	if (fault.discrete) {
		p->memoryTypeCount = p->memoryHeapCount = 2;
		p->memoryHeaps[HOST] = (VkMemoryHeap){p->memoryHeaps[LOCAL].size, 0};
		p->memoryTypes[HOST] = (VkMemoryType){p->memoryTypes[LOCAL].propertyFlags & ~VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, HOST};
		p->memoryTypes[LOCAL].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
	}
	if (fault.heap) p->memoryHeaps[LOCAL].size = fault.heap;
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice adapter, VkPhysicalDeviceMemoryProperties2 *p) {
	next.GetPhysicalDeviceMemoryProperties2(adapter, p);
	GetPhysicalDeviceMemoryProperties(adapter, &p->memoryProperties);
	VkPhysicalDeviceMemoryBudgetPropertiesEXT *b = chained(p, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
	for (uint32_t i = 0; b && i < p->memoryProperties.memoryHeapCount; i++) {
		b->heapBudget[i] = i == LOCAL && fault.budget ? fault.budget : p->memoryProperties.memoryHeaps[i].size;
		b->heapUsage[i] = i == LOCAL ? allocated : 0;
	}
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs) {
	next.GetBufferMemoryRequirements(device, buffer, needs);
	if (fault.discrete) needs->memoryTypeBits = 1 << LOCAL | 1 << HOST;
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator, VkDeviceMemory *memory) {
	uint64_t size = info->memoryTypeIndex == LOCAL ? info->allocationSize : 0, room = fault.room ? fault.room : fault.heap;
	VkMemoryAllocateInfo real = *info;
	if (fault.discrete) real.memoryTypeIndex = 0;
	bool full = (allocated += size) > room && room && size;
	VkResult result = full ? VK_ERROR_OUT_OF_DEVICE_MEMORY : next.AllocateMemory(device, &real, allocator, memory);
	if (result == VK_SUCCESS) *note(*memory) = size;
	else allocated -= size;
	return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator) {
	allocated -= *note(memory);
	next.FreeMemory(device, memory, allocator);
}

// A lost device.

static bool lost(void) { return fault.lost_from && submissions >= fault.lost_from; }

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submits, VkFence fence) {
	submissions++;
	return lost() ? VK_ERROR_DEVICE_LOST : next.QueueSubmit(queue, count, submits, fence);
}

static VkResult QueueWaitIdle(VkQueue queue) {
	VkResult result = next.QueueWaitIdle(queue);
	return lost() ? VK_ERROR_DEVICE_LOST : result;
}

// A shader that does nothing, or that the compiler never gets past.

// named looks for a text in the OpName of the module's entry point.
static bool named(const char *text, const uint32_t *code, size_t words) {
	enum { HEADER = 5, OP_NAME = 5, OP_ENTRY_POINT = 15 };
	uint32_t entry = 0;
	for (size_t i = HEADER; text && *text && i < words && code[i] >> 16; i += code[i] >> 16) {
		uint16_t op = code[i];
		if (op == OP_ENTRY_POINT) entry = code[i + 2];
		if (op == OP_NAME && code[i + 1] == entry) return strstr((const char *)&code[i + 2], text);
	}
	return false;
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info, const VkAllocationCallbacks *allocator, VkShaderModule *module) {
	if (named(fault.crash, info->pCode, info->codeSize / 4)) abort();
	while (named(fault.hang, info->pCode, info->codeSize / 4)) pause();
	VkResult result = next.CreateShaderModule(device, info, allocator, module);
	if (result == VK_SUCCESS) *note(*module) = named(fault.drop, info->pCode, info->codeSize / 4);
	return result;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count, const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *allocator, VkPipeline *pipelines) {
	VkResult result = next.CreateComputePipelines(device, cache, count, infos, allocator, pipelines);
	for (uint32_t i = 0; result == VK_SUCCESS && i < count; i++) *note(pipelines[i]) = *note(infos[i].stage.module);
	return result;
}

static void CmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
	*note(commands) = *note(pipeline);
	next.CmdBindPipeline(commands, point, pipeline);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
	if (!*note(commands)) next.CmdDispatch(commands, x, y, z);
}

// What the loader calls.

#define OFFER(hook) \
	if (!strcmp(name, "vk" #hook)) return (PFN_vkVoidFunction)hook;

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name) {
	OFFER(GetDeviceProcAddr) DEVICE_HOOKS(OFFER)
	return next.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name) {
	OFFER(GetInstanceProcAddr) OFFER(GetDeviceProcAddr) OFFER(CreateInstance) INSTANCE_HOOKS(OFFER) DEVICE_HOOKS(OFFER)
	return instance ? next.GetInstanceProcAddr(instance, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *layer) {
	layer->loaderLayerInterfaceVersion = 2;
	layer->pfnGetInstanceProcAddr = GetInstanceProcAddr;
	layer->pfnGetDeviceProcAddr = GetDeviceProcAddr;
	layer->pfnGetPhysicalDeviceProcAddr = NULL;
	return VK_SUCCESS;
}
