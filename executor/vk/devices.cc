#include "executor/vk/devices.h"

#include <algorithm>
#include <memory>

#include "executor/vk/description.h"
#include "executor/vk/executable.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

using Instance = std::shared_ptr<VkInstance_T>;

absl::StatusOr<Instance> MakeInstance() {
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                         .pEngineName = "Kiln",
                                         .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  KILN_RETURN_IF_ERROR(Check(api().vkCreateInstance(&wanted, nullptr, &instance), "start"));
  return Instance(instance, [](VkInstance made) { api().vkDestroyInstance(made, nullptr); });
}

bool Computes(const VkQueueFamilyProperties& family) {
  return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
}

// It has the features that kernels use, as far as `gpu` has them.
absl::StatusOr<std::shared_ptr<Context>> MakeContext(const Instance& instance,
                                                     VkPhysicalDevice physical, uint32_t family,
                                                     const GpuInfo& gpu) {
  VulkanHandles handles = {.instance = instance.get(),
                           .physical_device = physical,
                           .queue_family = family,
                           .has_float16 = gpu.has_half_arithmetic,
                           .has_full_subgroups = gpu.features.subgroup_size > 0};
  VkPhysicalDeviceShaderFloat16Int8Features halves = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
      .shaderFloat16 = VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      .computeFullSubgroups = VK_TRUE};
  VkPhysicalDeviceShaderIntegerDotProductFeatures dots = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      .shaderIntegerDotProduct = VK_TRUE};
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model = {
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
      .vulkanMemoryModel = VK_TRUE};
  MatrixFeatures matrices = {.has_matrices = VK_TRUE};
  std::vector<const char*> extensions;
  void* features = nullptr;
  const auto enable = [&](const char* extension, auto& feature) {
    extensions.push_back(extension);
    feature.pNext = std::exchange(features, &feature);
  };
  if (handles.has_float16) enable(VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME, halves);
  if (handles.has_full_subgroups) enable(VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, subgroups);
  if (gpu.features.has_dot_products) enable(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, dots);
  if (!gpu.features.matrix_shapes.empty()) {
    enable(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME, memory_model);
    enable(kMatrixExtension, matrices);
  }

  constexpr float kPriority = 0.5;
  const VkDeviceQueueCreateInfo one_queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                             .queueFamilyIndex = family,
                                             .queueCount = 1,
                                             .pQueuePriorities = &kPriority};
  const VkDeviceCreateInfo wanted = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = features,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &one_queue,
                                     .enabledExtensionCount = CountOf(extensions),
                                     .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = VK_NULL_HANDLE;
  KILN_RETURN_IF_ERROR(
      Check(api().vkCreateDevice(physical, &wanted, nullptr, &device), "create a device"));
  std::shared_ptr<VkDevice_T> owner(
      device, [instance](VkDevice made) { api().vkDestroyDevice(made, nullptr); });
  VkQueue queue = VK_NULL_HANDLE;
  api().vkGetDeviceQueue(device, family, 0, &queue);
  handles.device = device;
  handles.queue = queue;
  return OpenContext(std::make_shared<Connection>(handles, std::move(owner)));
}

absl::StatusOr<FoundDevice> Probe(const Instance& instance, VkPhysicalDevice physical) {
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, Describe(instance.get(), physical));
  const std::vector<VkQueueFamilyProperties> families = QueueFamilies(physical);
  // A queue that cannot draw starts and ends its work sooner, and holds up no drawing.
  const auto best = std::ranges::max_element(families, {}, [](const VkQueueFamilyProperties& each) {
    return std::pair(Computes(each), (each.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0);
  });
  if (best == families.end() || !Computes(*best))
    return absl::NotFoundError(gpu.name + " cannot compute");
  const auto family = static_cast<uint32_t>(best - families.begin());
  return FoundDevice{gpu, [=] { return MakeContext(instance, physical, family, gpu); }};
}

}  // namespace

absl::StatusOr<FoundDevice> BorrowDevice(const VulkanHandles& handles) {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  if (handles.instance == nullptr || handles.physical_device == nullptr ||
      handles.device == nullptr || handles.queue == nullptr) {
    return absl::InvalidArgumentError("a handle of the Vulkan device is null");
  }
  auto* const physical = static_cast<VkPhysicalDevice>(handles.physical_device);
  const std::vector<VkQueueFamilyProperties> families = QueueFamilies(physical);
  if (handles.queue_family >= families.size() || !Computes(families[handles.queue_family]))
    return absl::InvalidArgumentError("the Vulkan queue's family cannot compute");
  KILN_ASSIGN_OR_RETURN(GpuInfo gpu, Describe(static_cast<VkInstance>(handles.instance), physical));
  gpu.has_half_arithmetic &= handles.has_float16;
  if (!handles.has_full_subgroups) gpu.features.subgroup_size = 0;
  // An app has no way to say that it has enabled these.
  gpu.features.has_dot_products = false;
  gpu.features.matrix_shapes.clear();
  const std::shared_ptr<Context> only = OpenContext(std::make_shared<Connection>(handles, nullptr));
  return FoundDevice{std::move(gpu), [only] { return only; }};
}

absl::StatusOr<std::vector<FoundDevice>> FindDevices() {
  KILN_RETURN_IF_ERROR(LoadApi().status());
  KILN_ASSIGN_OR_RETURN(const Instance instance, MakeInstance());
  std::vector<FoundDevice> found;
  absl::Status first_failure;
  for (VkPhysicalDevice physical :
       Enumerate(VkPhysicalDevice(), api().vkEnumeratePhysicalDevices, instance.get())) {
    absl::StatusOr<FoundDevice> device = Probe(instance, physical);
    first_failure.Update(device.status());
    if (device.ok()) found.push_back(*std::move(device));
  }
  if (!found.empty()) return found;
  return first_failure.ok() ? absl::NotFoundError("the loader lists no device") : first_failure;
}

}  // namespace kiln::vk
