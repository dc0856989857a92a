// statistics SUBGROUP FILE... compiles compute shaders on the first device, with full subgroups of that size, and prints what
// the driver says of each as a JSON array.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <vulkan/vulkan.h>

#define MUST(ok) ((ok) ? (void)0 : (fprintf(stderr, "%s: failed: %s\n", subject, #ok), exit(1)))
#define TRY(call) MUST((call) == VK_SUCCESS)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static const char *subject = "the device";
static VkDevice device;

// start enables all features but those that add checks to a shader's accesses.
static void start(void) {
	VkApplicationInfo app = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
	VkInstance instance;
	TRY(vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &app}, NULL, &instance));
	uint32_t count = 1;
	VkPhysicalDevice adapter;
	MUST(vkEnumeratePhysicalDevices(instance, &count, &adapter) >= 0 && count == 1);

	VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR executables = {TYPE(PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR)};
	VkPhysicalDeviceVulkan13Features v13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), .pNext = &executables};
	VkPhysicalDeviceVulkan12Features v12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &v13};
	VkPhysicalDeviceVulkan11Features v11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &v12};
	VkPhysicalDeviceFeatures2 features = {TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &v11};
	vkGetPhysicalDeviceFeatures2(adapter, &features);
	features.features.robustBufferAccess = VK_FALSE;

	const char *extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
	VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &(float){1}};
	VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .pNext = &features, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
	                           .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension};
	TRY(vkCreateDevice(adapter, &info, NULL, &device));
}

// roomyLayout has more buffers and parameters than any kernel takes.
static VkPipelineLayout roomyLayout(void) {
	enum { BUFFERS = 16 };
	VkDescriptorSetLayoutBinding bindings[BUFFERS];
	for (uint32_t i = 0; i < BUFFERS; i++) {
		bindings[i] = (VkDescriptorSetLayoutBinding){i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
	}
	VkDescriptorSetLayoutCreateInfo setInfo = {TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = BUFFERS, .pBindings = bindings};
	VkDescriptorSetLayout set;
	TRY(vkCreateDescriptorSetLayout(device, &setInfo, NULL, &set));
	VkPipelineLayoutCreateInfo info = {TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &set, .pushConstantRangeCount = 1,
	                                   .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, 128}};
	VkPipelineLayout layout;
	TRY(vkCreatePipelineLayout(device, &info, NULL, &layout));
	return layout;
}

static VkPipeline compile(const char *path, VkPipelineLayout layout, uint32_t subgroup) {
	static uint32_t words[1 << 22];
	FILE *file = fopen(path, "rb");
	MUST(file);
	VkShaderModuleCreateInfo code = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = fread(words, 1, sizeof words, file), .pCode = words};
	MUST(feof(file) && !fclose(file));
	VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO), .requiredSubgroupSize = subgroup};
	VkComputePipelineCreateInfo info = {
		TYPE(COMPUTE_PIPELINE_CREATE_INFO), .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR, .layout = layout,
		.stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .pNext = &size, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"},
	};
	TRY(vkCreateShaderModule(device, &code, NULL, &info.stage.module));
	VkPipeline pipeline;
	TRY(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
	return pipeline;
}

static void print(VkPipeline pipeline) {
	enum { MOST = 64 };
	VkPipelineExecutableStatisticKHR all[MOST];
	for (int i = 0; i < MOST; i++) all[i] = (VkPipelineExecutableStatisticKHR){TYPE(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
	PFN_vkGetPipelineExecutableStatisticsKHR get = (PFN_vkGetPipelineExecutableStatisticsKHR)vkGetDeviceProcAddr(device, "vkGetPipelineExecutableStatisticsKHR");
	uint32_t count = MOST;
	TRY(get(device, &(VkPipelineExecutableInfoKHR){TYPE(PIPELINE_EXECUTABLE_INFO_KHR), .pipeline = pipeline}, &count, all));
	for (uint32_t i = 0; i < count; i++) printf("%c\"%s\": %" PRIu64, i ? ',' : '{', all[i].name, all[i].value.u64);
	puts("}");
}

int main(int count, char **args) {
	MUST(count > 2);
	start();
	VkPipelineLayout layout = roomyLayout();
	for (int i = 2; i < count; i++) {
		subject = args[i];
		putchar(i > 2 ? ',' : '[');
		print(compile(args[i], layout, atoi(args[1])));
	}
	puts("]");
}
