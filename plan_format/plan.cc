#include "plan_format/plan.h"

namespace kiln {

std::string Name(Precision precision) { return precision == Precision::kF16 ? "f16" : "f32"; }

uint64_t BufferBytes(const Plan& plan, BufferRole role) {
  uint64_t total = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.role == role) total += buffer.size;
  }
  return total;
}

}  // namespace kiln
