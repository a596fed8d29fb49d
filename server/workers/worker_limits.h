#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/time/time.h"

namespace kiln {

struct WorkerLimits {
  // A kiln-server. This path means the running one even after its file has been replaced.
  std::filesystem::path program = "/proc/self/exe";
  int workers = 1;
  // Jobs that may wait for a worker.
  int queue = 64;
  // A job gets as much again for each whole GiB of its model.
  absl::Duration time = absl::Minutes(2);
  // Without the mapped model.
  uint64_t memory_bytes = uint64_t{4} << 30;
};

}  // namespace kiln
