#include "executor/vk/pipelines.h"

#include <algorithm>
#include <map>
#include <string>
#include <thread>

#include "executor/runtime/backend.h"
#include "executor/runtime/parallel.h"
#include "plan_format/plan/spirv_module.h"
#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

DescriptorTypes TypesOf(const Plan& plan, const GPUOperation& operation) {
  DescriptorTypes types;
  for (const uint32_t buffer : operation.buffers) {
    const bool is_written = Writes(operation, buffer);
    if (plan.buffers[buffer].type == StorageType::kTexture) {
      types.push_back(is_written ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
                                 : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE);
    } else if (plan.buffers[buffer].type == StorageType::kImageBuffer) {
      types.push_back(is_written ? VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER
                                 : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER);
    } else {
      types.push_back(VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
    }
  }
  if (operation.scalars.size() > kMostPushedScalars) {
    types.push_back(VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER);
  }
  return types;
}

absl::StatusOr<std::shared_ptr<const PipelineLayout>> MakeLayout(VkDevice device,
                                                                 const DescriptorTypes& types) {
  auto layout = std::make_shared<PipelineLayout>(types);
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (const VkDescriptorType type : types) {
    bindings.push_back({CountOf(bindings), type, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  }
  KILN_ASSIGN_OR_RETURN(layout->set,
                        Create("lay out descriptors", device, api().vkCreateDescriptorSetLayout,
                               api().vkDestroyDescriptorSetLayout,
                               {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                .bindingCount = CountOf(bindings),
                                .pBindings = bindings.data()}));
  const VkPushConstantRange scalars = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                       kMostPushedScalars * sizeof(int32_t)};
  KILN_ASSIGN_OR_RETURN(layout->whole,
                        Create("lay out a pipeline", device, api().vkCreatePipelineLayout,
                               api().vkDestroyPipelineLayout,
                               {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                .setLayoutCount = 1,
                                .pSetLayouts = &layout->set.get(),
                                .pushConstantRangeCount = 1,
                                .pPushConstantRanges = &scalars}));
  return layout;
}

// 0 if the module does not say.
uint32_t GroupSizeOf(std::vector<uint32_t>& module) {
  constexpr uint32_t kOpExecutionMode = 16;
  constexpr uint32_t kLocalSize = 17;
  uint32_t threads = 0;
  ForEachInstruction(module, [&](uint32_t opcode, std::span<const uint32_t> operands) {
    if (opcode == kOpExecutionMode && operands.size() == 5 && operands[1] == kLocalSize) {
      threads = operands[2] * operands[3] * operands[4];
    }
  });
  return threads;
}

class PipelineBuilder {
 public:
  PipelineBuilder(const Connection& connection, ProgramCache& cache)
      : connection_(connection), device_(connection.device), cache_(cache) {}

  // The pipeline has its layout. `offered` may be empty, and `built` null.
  absl::Status Build(const Kernel& kernel, std::string_view offered, std::string* built,
                     Pipeline& pipeline) const {
    const std::string kept =
        offered.empty() ? cache_.Find(kernel.binary, kernel.options).value_or("") : "";
    const std::string_view binary = offered.empty() ? kept : offered;
    const bool is_usable = IsForThisDriver(binary);
    KILN_ASSIGN_OR_RETURN(const Owned<VkPipelineCache> own_cache,
                          Create("create a pipeline cache", device_, api().vkCreatePipelineCache,
                                 api().vkDestroyPipelineCache,
                                 {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                  .initialDataSize = is_usable ? binary.size() : 0,
                                  .pInitialData = binary.data()}));
    KILN_RETURN_IF_ERROR(Compile(kernel, own_cache.get(), pipeline));
    if (!is_usable && cache_.enabled())
      cache_.Store(kernel.binary, kernel.options, BinaryOf(own_cache.get()));
    if (built != nullptr) *built = BinaryOf(own_cache.get());
    return absl::OkStatus();
  }

 private:
  // A driver should ignore another's cache, but some crash on it.
  bool IsForThisDriver(std::string_view binary) const {
    VkPipelineCacheHeaderVersionOne header{};
    const VkPhysicalDeviceProperties& own = connection_.properties;
    return binary.copy(reinterpret_cast<char*>(&header), sizeof(header)) == sizeof(header) &&
           header.vendorID == own.vendorID && header.deviceID == own.deviceID &&
           std::ranges::equal(header.pipelineCacheUUID, own.pipelineCacheUUID);
  }

  absl::Status Compile(const Kernel& kernel, VkPipelineCache own_cache, Pipeline& pipeline) const {
    std::vector<uint32_t> words = WordsOfModule(kernel.binary);
    pipeline.threads = GroupSizeOf(words);
    if (pipeline.threads == 0) return absl::InvalidArgumentError("its module has no group size");
    KILN_ASSIGN_OR_RETURN(
        const Owned<VkShaderModule> module,
        Create("load a kernel", device_, api().vkCreateShaderModule, api().vkDestroyShaderModule,
               {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                .codeSize = kernel.binary.size(),
                .pCode = words.data()}));
    VkComputePipelineCreateInfo wanted = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module.get(),
                  .pName = "main"},
        .layout = pipeline.layout->whole.get()};
    if (kernel.options == kFullSubgroups)
      wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    VkPipeline handle = VK_NULL_HANDLE;
    const VkResult result =
        api().vkCreateComputePipelines(device_, own_cache, 1, &wanted, nullptr, &handle);
    absl::Status status = Check(result, "build it");
    if (status.ok()) pipeline.handle = {device_, handle, api().vkDestroyPipeline};
    // Vulkan has no query for a kernel's largest group. Drivers for phones fail the build of one
    // whose registers do not allow its group.
    if (!absl::IsInternal(status) || pipeline.threads < 2) return status;
    return GroupLimitError(std::string(status.message()), pipeline.threads / 2);
  }

  // Empty if the driver has none.
  std::string BinaryOf(VkPipelineCache own_cache) const {
    size_t size = 0;
    api().vkGetPipelineCacheData(device_, own_cache, &size, nullptr);
    std::string binary(size, '\0');
    const VkResult result = api().vkGetPipelineCacheData(device_, own_cache, &size, binary.data());
    return result == VK_SUCCESS ? binary.substr(0, size) : "";
  }

  const Connection& connection_;
  VkDevice device_;
  ProgramCache& cache_;
};

}  // namespace

absl::StatusOr<std::vector<Pipeline>> BuildPipelines(const Connection& connection, const Plan& plan,
                                                     ProgramCache& cache,
                                                     const BinaryExchange& binaries) {
  std::vector<Pipeline> pipelines(plan.kernels.size());
  std::map<DescriptorTypes, std::shared_ptr<const PipelineLayout>> layouts;
  std::vector<uint32_t> used;
  for (const GPUOperation& operation : plan.operations) {
    if (pipelines[operation.kernel].layout != nullptr) continue;
    const auto [layout, is_new] = layouts.try_emplace(TypesOf(plan, operation));
    if (is_new) {
      KILN_ASSIGN_OR_RETURN(layout->second, MakeLayout(connection.device, layout->first));
    }
    pipelines[operation.kernel].layout = layout->second;
    used.push_back(operation.kernel);
  }
  // Starting with the longest leaves the short ones to even out the threads.
  std::ranges::stable_sort(used, std::ranges::greater(),
                           [&](uint32_t kernel) { return plan.kernels[kernel].binary.size(); });

  const std::vector<std::string_view> offered = BinaryOfEachKernel(binaries, pipelines.size());
  std::vector<std::string> built(pipelines.size());
  const PipelineBuilder builder(connection, cache);
  KILN_RETURN_IF_ERROR(
      ForEachInParallel(used.size(), std::thread::hardware_concurrency(), [&](size_t position) {
        const uint32_t i = used[position];
        return Annotate(
            builder.Build(plan.kernels[i], offered[i],
                          binaries.built == nullptr ? nullptr : &built[i], pipelines[i]),
            "kernel " + plan.kernels[i].name);
      }));
  for (uint32_t i = 0; i < built.size() && binaries.built != nullptr; ++i) {
    binaries.built->push_back({{i}, std::move(built[i])});
  }
  return pipelines;
}

absl::Status CheckPipelinesSuit(const Plan& plan, const std::vector<Pipeline>& pipelines) {
  for (const GPUOperation& operation : plan.operations) {
    const Pipeline& pipeline = pipelines[operation.kernel];
    absl::Status status;
    if (pipeline.layout == nullptr || pipeline.layout->types != TypesOf(plan, operation)) {
      status = absl::InvalidArgumentError("its operations bind objects of different kinds");
    } else if (pipeline.threads != operation.work_group[0]) {
      status = GroupSizeMismatch(pipeline.threads, operation.work_group[0]);
    }
    if (!status.ok()) return Annotate(status, "kernel " + plan.kernels[operation.kernel].name);
  }
  return absl::OkStatus();
}

}  // namespace kiln::vk
