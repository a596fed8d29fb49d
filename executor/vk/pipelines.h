#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/model.h"
#include "executor/runtime/program_cache.h"
#include "executor/vk/connection.h"
#include "plan_format/plan/plan.h"

namespace kiln::vk {

// What a kernel binds, in order.
using DescriptorTypes = std::vector<VkDescriptorType>;

struct PipelineLayout {
  DescriptorTypes types;
  Owned<VkDescriptorSetLayout> set;
  Owned<VkPipelineLayout> whole;
};

// A kernel, built for the bindings and the group size of its operations. Empty if it has none.
struct Pipeline {
  std::shared_ptr<const PipelineLayout> layout;
  uint32_t threads = 0;
  Owned<VkPipeline> handle;
};

// One for each kernel, built on several threads. A kernel's binary is a pipeline cache of its own.
absl::StatusOr<std::vector<Pipeline>> BuildPipelines(const Connection& connection, const Plan& plan,
                                                     ProgramCache& cache,
                                                     const BinaryExchange& binaries);

// Fails unless each operation can launch its kernel's pipeline.
absl::Status CheckPipelinesSuit(const Plan& plan, const std::vector<Pipeline>& pipelines);

}  // namespace kiln::vk
