#include "plan_format/plan/plan.h"

#include <algorithm>

#include "plan_format/support/names.h"

namespace kiln {
namespace {

void ForEachPort(auto& plan, const auto& visit) {
  const auto visit_all = [&](auto& entry) {
    std::ranges::for_each(entry.inputs, visit);
    std::ranges::for_each(entry.outputs, visit);
  };
  visit_all(plan);
  std::ranges::for_each(plan.other_entry_points, visit_all);
}

}  // namespace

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
  bool takes = false;
  ForEachPort(plan, [&](const IoDefinition& io) { takes |= io.object != ObjectType::kCpuMemory; });
  return takes;
}

bool TakesGlNames(const Plan& plan) {
  bool takes = false;
  ForEachPort(plan, [&](const IoDefinition& io) { takes |= IsGlName(io.object); });
  return takes;
}

bool HasExternalTextures(const Plan& plan) {
  return std::ranges::count(plan.buffers, StorageType::kExternalTexture, &Buffer::type) > 0;
}

Plan WithCpuMemory(Plan plan) {
  ForEachPort(plan, [](IoDefinition& io) { io.object = ObjectType::kCpuMemory; });
  return plan;
}

}  // namespace kiln
