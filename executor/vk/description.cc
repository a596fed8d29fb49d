#include "executor/vk/description.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "executor/runtime/backend.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

// From VK_KHR_cooperative_matrix, which is newer than Debian's headers.
struct MatrixProperties {
  uint32_t structure_type = 1000506001;
  void* next = nullptr;
  uint32_t rows = 0, columns = 0, depth = 0;
  uint32_t left_type = 0, right_type = 0, addend_type = 0, result_type = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};
using ListMatrixProperties = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixProperties*);

std::vector<MatrixShape> ReadMatrixShapes(VkInstance instance, VkPhysicalDevice device) {
  constexpr uint32_t kSubgroupScope = 3;
  const std::map<uint32_t, std::string> types = {
      {0, "float16"}, {1, "float32"},          {3, "int8"}, {5, "int32"}, {7, "uint8"},
      {9, "uint32"},  {1000141000, "bfloat16"}};
  const auto list = reinterpret_cast<ListMatrixProperties>(
      api().vkGetInstanceProcAddr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return {};
  std::set<MatrixShape> shapes;
  for (const MatrixProperties& each : Enumerate(MatrixProperties(), list, device)) {
    if (each.scope == kSubgroupScope && each.saturates == VK_FALSE &&
        each.left_type == each.right_type && each.addend_type == each.result_type &&
        types.contains(each.left_type) && types.contains(each.result_type)) {
      shapes.insert({each.rows, each.columns, each.depth, types.at(each.left_type),
                     types.at(each.result_type)});
    }
  }
  return {shapes.begin(), shapes.end()};
}

// The device's answers. Those of an extension that it lacks are zeros.
class Answers {
 public:
  explicit Answers(VkPhysicalDevice device) : device_(device) {
    for (const VkExtensionProperties& extension :
         Enumerate(VkExtensionProperties{}, api().vkEnumerateDeviceExtensionProperties, device,
                   nullptr)) {
      extensions_.insert(extension.extensionName);
    }
  }

  bool Has(const char* extension) const {
    return extension == nullptr || extensions_.contains(extension);
  }

  template <typename T>
  T Features(VkStructureType type, const char* extension = nullptr) const {
    T answer = {type};
    VkPhysicalDeviceFeatures2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &answer};
    if (Has(extension)) api().vkGetPhysicalDeviceFeatures2(device_, &all);
    return answer;
  }

  template <typename T>
  T Properties(VkStructureType type, const char* extension = nullptr) const {
    T answer = {type};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &answer};
    if (Has(extension)) api().vkGetPhysicalDeviceProperties2(device_, &all);
    return answer;
  }

 private:
  VkPhysicalDevice device_;
  std::set<std::string> extensions_;
};

std::string VendorName(uint32_t id) {
  const std::map<uint32_t, std::string> names = {{0x1002, "AMD"},      {0x1010, "Imagination"},
                                                 {0x10de, "NVIDIA"},   {0x13b5, "ARM"},
                                                 {0x14e4, "Broadcom"}, {0x5143, "Qualcomm"},
                                                 {0x8086, "Intel"},    {VK_VENDOR_ID_MESA, "Mesa"}};
  return names.contains(id) ? names.at(id) : absl::StrCat("0x", absl::Hex(id));
}

std::string HexOf(const uint8_t* uuid) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(uuid), VK_UUID_SIZE});
}

std::vector<std::string> DriverStrings(const VkPhysicalDeviceProperties& basic,
                                       const Answers& answers) {
  const auto driver = answers.Properties<VkPhysicalDeviceDriverProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME);
  const auto ids = answers.Properties<VkPhysicalDeviceIDProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  return {absl::StrCat("Vulkan ", VK_API_VERSION_MAJOR(basic.apiVersion), ".",
                       VK_API_VERSION_MINOR(basic.apiVersion), ".",
                       VK_API_VERSION_PATCH(basic.apiVersion)),
          absl::StrCat(driver.driverName, " ", driver.driverInfo, " ", basic.driverVersion),
          absl::StrCat("device 0x", absl::Hex(basic.deviceID)), "driver " + HexOf(ids.driverUUID),
          "pipeline cache " + HexOf(basic.pipelineCacheUUID)};
}

GpuLimits ReadLimits(const VkPhysicalDeviceProperties& basic) {
  // Drivers that index descriptors in memory state millions. The three kinds together stay below
  // the least that a stage's resources may be.
  constexpr uint32_t kMostOfAKind = 32;
  const VkPhysicalDeviceLimits& given = basic.limits;
  GpuLimits limits = {
      .group_size =
          std::min(given.maxComputeWorkGroupInvocations, given.maxComputeWorkGroupSize[0]),
      .shared_bytes = given.maxComputeSharedMemorySize,
      .bindings = std::min(given.maxPerStageDescriptorStorageBuffers, kMostOfAKind),
      .buffer_bytes = BufferLimit(given.maxStorageBufferRange),
      .groups_per_axis =
          std::min<uint32_t>(std::ranges::min(given.maxComputeWorkGroupCount), INT32_MAX),
      .loop_iterations = LoopLimit(basic.deviceName),
      .read_images = std::min(given.maxPerStageDescriptorSampledImages, kMostOfAKind),
      .written_images = std::min(given.maxPerStageDescriptorStorageImages, kMostOfAKind),
      .texture_side = given.maxImageDimension2D};
  limits.image_buffer_texels = BufferLimit(
      std::min<uint64_t>(given.maxTexelBufferElements, limits.buffer_bytes / kTexelChannels));
  return limits;
}

// Only a pipeline that asks for full subgroups is sure of them, and of their size.
uint32_t UsableSubgroupSize(const VkPhysicalDeviceSubgroupProperties& subgroups,
                            const Answers& answers) {
  const auto control = answers.Features<VkPhysicalDeviceSubgroupSizeControlFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES,
      VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
  const bool is_usable = control.computeFullSubgroups == VK_TRUE &&
                         (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                         (subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  return is_usable ? subgroups.subgroupSize : 0;
}

void AddNarrowTypes(VkPhysicalDevice device, const Answers& answers, GpuInfo& gpu) {
  VkPhysicalDeviceFeatures2 basic = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  api().vkGetPhysicalDeviceFeatures2(device, &basic);
  const auto arithmetic = answers.Features<VkPhysicalDeviceShaderFloat16Int8Features>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES,
      VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME);
  const auto shorts = answers.Features<VkPhysicalDevice16BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
  const auto bytes = answers.Features<VkPhysicalDevice8BitStorageFeatures>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, VK_KHR_8BIT_STORAGE_EXTENSION_NAME);
  const auto dots = answers.Properties<VkPhysicalDeviceShaderIntegerDotProductProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES,
      VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  gpu.has_half_arithmetic = arithmetic.shaderFloat16 == VK_TRUE;
  gpu.features.has_16bit_storage = shorts.storageBuffer16BitAccess == VK_TRUE;
  gpu.features.has_8bit_storage = bytes.storageBuffer8BitAccess == VK_TRUE;
  gpu.features.has_16bit_integers = basic.features.shaderInt16 == VK_TRUE;
  gpu.features.has_8bit_integers = arithmetic.shaderInt8 == VK_TRUE;
  gpu.features.has_dot_products = dots.integerDotProduct4x8BitPackedSignedAccelerated == VK_TRUE;
}

}  // namespace

absl::StatusOr<GpuInfo> Describe(VkInstance instance, VkPhysicalDevice device) {
  VkPhysicalDeviceProperties basic{};
  api().vkGetPhysicalDeviceProperties(device, &basic);
  if (basic.apiVersion < VK_API_VERSION_1_1)
    return absl::NotFoundError(absl::StrCat(basic.deviceName, " lacks Vulkan 1.1"));
  const Answers answers(device);
  const auto subgroups = answers.Properties<VkPhysicalDeviceSubgroupProperties>(
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  GpuInfo gpu = {.backend = Backend::kVulkan,
                 .vendor = VendorName(basic.vendorID),
                 .name = basic.deviceName,
                 .driver = DriverStrings(basic, answers),
                 .is_cpu = basic.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
                 .preferred_group_multiple = subgroups.subgroupSize,
                 .limits = ReadLimits(basic),
                 .features = {.subgroup_size = UsableSubgroupSize(subgroups, answers)}};
  AddNarrowTypes(device, answers, gpu);
  if (answers.Has(kMatrixExtension) && answers.Has(VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME))
    gpu.features.matrix_shapes = ReadMatrixShapes(instance, device);
  KILN_RETURN_IF_ERROR(Annotate(Validate(gpu), gpu.name));
  return gpu;
}

std::vector<VkQueueFamilyProperties> QueueFamilies(VkPhysicalDevice device) {
  return Enumerate(VkQueueFamilyProperties{}, api().vkGetPhysicalDeviceQueueFamilyProperties,
                   device);
}

}  // namespace kiln::vk
