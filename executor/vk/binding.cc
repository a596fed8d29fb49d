#include "executor/vk/binding.h"

#include <algorithm>

#include "plan_format/support/status_macros.h"

namespace kiln::vk {
namespace {

constexpr VkPipelineStageFlags kKernels = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;

}  // namespace

absl::StatusOr<std::shared_ptr<Binding>> Binding::Make(std::shared_ptr<const Program> program,
                                                       std::vector<MemoryObject::Shared> objects) {
  auto made = std::make_shared<Binding>();
  made->sets_.resize(program->schedule.sets.size());
  made->are_results_read_in_place_ =
      program->schedule.takes_objects || std::ranges::any_of(objects, [](const auto& object) {
        return object->mapped() != nullptr && object->description().role != BufferRole::kInputs;
      });
  made->program_ = std::move(program);
  made->objects_ = std::move(objects);
  KILN_ASSIGN_OR_RETURN(made->command_pool_, CommandPool::Make(*made->program_->connection));
  KILN_RETURN_IF_ERROR(made->MakeDescriptorPool());
  return made;
}

absl::Status Binding::Record(VkCommandBuffer commands, size_t first, size_t end, bool is_awaited) {
  const Schedule& schedule = program_->schedule;
  if (schedule.takes_objects) Barrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, kKernels);
  for (size_t i = first; i < end; ++i) {
    if (i > first && schedule.dispatches[i].needs_barrier) Barrier(commands, kKernels, kKernels);
    KILN_RETURN_IF_ERROR(RecordLaunch(commands, i));
  }
  if (!is_awaited || are_results_read_in_place_) Barrier(commands, kKernels, kAllThatFollows);
  return absl::OkStatus();
}

absl::StatusOr<VkCommandBuffer> Binding::CommandsFor(size_t first, size_t end, bool is_awaited) {
  VkCommandBuffer& commands = recorded_[{first, end, is_awaited}];
  if (commands == VK_NULL_HANDLE) {
    const auto record = [&](VkCommandBuffer empty) {
      return Record(empty, first, end, is_awaited);
    };
    KILN_ASSIGN_OR_RETURN(commands, command_pool_.Record(record));
  }
  return commands;
}

absl::Status Binding::RecordLaunch(VkCommandBuffer commands, size_t operation) {
  const Dispatch& dispatch = program_->schedule.dispatches[operation];
  const Pipeline& pipeline = program_->pipelines[dispatch.kernel];
  VkPipelineLayout layout = pipeline.layout->whole.get();
  KILN_ASSIGN_OR_RETURN(VkDescriptorSet set, SetAt(dispatch.set));
  api().vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline.handle.get());
  api().vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                                nullptr);
  if (!dispatch.pushed.empty()) {
    api().vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                             CountOf(dispatch.pushed) * sizeof(int32_t), dispatch.pushed.data());
  }
  api().vkCmdDispatch(commands, dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]);
  return absl::OkStatus();
}

absl::Status Binding::MakeDescriptorPool() {
  // A pool may not be empty.
  std::map<VkDescriptorType, uint32_t> counts = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1}};
  for (const SetContents& set : program_->schedule.sets) {
    for (const VkDescriptorType type : program_->pipelines[set.kernel].layout->types)
      ++counts[type];
  }
  std::vector<VkDescriptorPoolSize> sizes;
  sizes.reserve(counts.size());
  for (const auto& [type, count] : counts) sizes.push_back({type, count});
  KILN_ASSIGN_OR_RETURN(descriptor_pool_,
                        Create("create descriptors", program_->connection->device,
                               api().vkCreateDescriptorPool, api().vkDestroyDescriptorPool,
                               {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                .maxSets = CountOf(sets_) + 1,
                                .poolSizeCount = CountOf(sizes),
                                .pPoolSizes = sizes.data()}));
  return absl::OkStatus();
}

absl::StatusOr<VkDescriptorSet> Binding::SetAt(uint32_t index) {
  VkDescriptorSet& set = sets_[index];
  if (set != VK_NULL_HANDLE) return set;
  VkDevice device = program_->connection->device;
  const SetContents& contents = program_->schedule.sets[index];
  const PipelineLayout& layout = *program_->pipelines[contents.kernel].layout;
  for (const uint32_t buffer : contents.buffers) {
    if (objects_[buffer] == nullptr)
      return absl::FailedPreconditionError("a kernel binds an object of another signature");
  }
  const VkDescriptorSetAllocateInfo wanted = {
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = descriptor_pool_.get(),
      .descriptorSetCount = 1,
      .pSetLayouts = &layout.set.get()};
  KILN_RETURN_IF_ERROR(
      Check(api().vkAllocateDescriptorSets(device, &wanted, &set), "create descriptors"));
  std::vector<VkWriteDescriptorSet> writes;
  const auto add = [&](const MemoryObject& object) {
    writes.push_back(object.Descriptor(set, CountOf(writes), layout.types[writes.size()]));
  };
  for (const uint32_t buffer : contents.buffers) add(*objects_[buffer]);
  VkDescriptorBufferInfo scalars = {VK_NULL_HANDLE, contents.uniform_offset, contents.uniform_size};
  if (contents.uniform_size > 0) {
    add(*program_->uniforms);
    scalars.buffer = program_->uniforms->buffer();
    writes.back().pBufferInfo = &scalars;
  }
  api().vkUpdateDescriptorSets(device, CountOf(writes), writes.data(), 0, nullptr);
  return set;
}

}  // namespace kiln::vk
