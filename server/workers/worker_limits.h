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
  absl::Duration time = absl::Minutes(2);
  uint64_t memory_bytes = uint64_t{4} << 30;
};

}  // namespace kiln
