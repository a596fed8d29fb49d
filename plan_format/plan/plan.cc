#include "plan_format/plan/plan.h"

#include <algorithm>

#include "plan_format/support/names.h"

namespace kiln {

std::string Name(Precision precision) { return NameIn({"f32", "f16", "f16-fast"}, precision); }

uint64_t BufferBytes(const Plan& plan, BufferRole role) {
  uint64_t total = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.role == role) total += buffer.size;
  }
  return total;
}

bool Writes(const GPUOperation& operation, uint32_t buffer) {
  return std::ranges::any_of(operation.writes, [&](const Region& region) {
    return region.size > 0 && region.buffer == buffer;
  });
}

BindingCounts CountBindings(const Plan& plan, const GPUOperation& operation) {
  BindingCounts counts;
  for (const uint32_t buffer : operation.buffers) {
    counts.Add(plan.buffers[buffer].type, Writes(operation, buffer));
  }
  return counts;
}

bool TakesGpuObjects(const Plan& plan) {
  const auto is_on_gpu = [](const IoDefinition& io) { return io.object != ObjectType::kCpuMemory; };
  return std::ranges::any_of(plan.inputs, is_on_gpu) ||
         std::ranges::any_of(plan.outputs, is_on_gpu);
}

Plan WithCpuMemory(Plan plan) {
  for (IoDefinition& input : plan.inputs) input.object = ObjectType::kCpuMemory;
  for (IoDefinition& output : plan.outputs) output.object = ObjectType::kCpuMemory;
  return plan;
}

}  // namespace kiln
