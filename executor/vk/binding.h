#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/vk/commands.h"
#include "executor/vk/dispatches.h"
#include "executor/vk/memory_object.h"
#include "executor/vk/pipelines.h"

namespace kiln::vk {

// The part of a loaded plan that never changes.
struct Program {
  std::shared_ptr<const Connection> connection;
  Allocator allocator;
  Schedule schedule;
  std::vector<Pipeline> pipelines;
  // Null if the schedule has no uniforms.
  MemoryObject::Shared uniforms;
};

// A program with one object for each of its buffers, and the commands that have been recorded for
// those. Descriptors cannot change while commands use them, so another object takes another
// Binding. It keeps alive all that its commands use of Kiln's.
class Binding {
 public:
  // An object may be null for as long as no operation that binds it is recorded.
  static absl::StatusOr<std::shared_ptr<Binding>> Make(std::shared_ptr<const Program> program,
                                                       std::vector<MemoryObject::Shared> objects);

  // Adds the operations from `first` up to `end`, and then a barrier for all that follows. Commands
  // that the host waits for at once need that only if it reads their results in place.
  absl::Status Record(VkCommandBuffer commands, size_t first, size_t end, bool is_awaited = false);
  // The same in a command buffer of its own, which is recorded only the first time.
  absl::StatusOr<VkCommandBuffer> CommandsFor(size_t first, size_t end, bool is_awaited);
  // One operation, without any barrier.
  absl::Status RecordLaunch(VkCommandBuffer commands, size_t operation);

 private:
  absl::Status MakeDescriptorPool();
  absl::StatusOr<VkDescriptorSet> SetAt(uint32_t index);

  std::shared_ptr<const Program> program_;
  std::vector<MemoryObject::Shared> objects_;
  bool are_results_read_in_place_ = false;
  Owned<VkDescriptorPool> descriptor_pool_;
  // Null until they are first used.
  std::vector<VkDescriptorSet> sets_;
  CommandPool command_pool_;
  std::map<std::tuple<size_t, size_t, bool>, VkCommandBuffer> recorded_;
};

}  // namespace kiln::vk
