#pragma once

#include <cstdint>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/objects.h"

namespace kiln {

// What one kernel binds, by the limits that it counts against.
struct BindingCounts {
  uint32_t buffers = 0;
  uint32_t read_images = 0;
  uint32_t written_images = 0;

  // Returns how many of its kind came before it, which on OpenGL ES is its binding point.
  uint32_t Add(StorageType type, bool is_written) {
    if (type == StorageType::kBuffer) return buffers++;
    return is_written ? written_images++ : read_images++;
  }

  bool Fit(const GpuLimits& limits) const {
    return buffers + written_images <= limits.bindings && read_images <= limits.read_images &&
           written_images <= limits.written_images;
  }
};

}  // namespace kiln
