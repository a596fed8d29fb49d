#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "executor/runtime/backend.h"
#include "executor/runtime/io_port.h"

namespace kiln {

// The lengths of an entry point's bounded dimensions. They travel from the shapes of its inputs to
// the device, and from both to the shapes of its outputs. Nothing allocates unless it fails.
class Lengths {
 public:
  // Both arguments must outlive it.
  Lengths(Executable& executable, std::span<const Dimension> dimensions);

  // Fails unless the inputs agree. Writes only the lengths that have changed.
  absl::Status Upload(std::span<const IoPort> inputs);
  // After something else may have written where they lie.
  void ForgetUploads();
  // Once a run has finished.
  absl::Status Download(std::span<IoPort> outputs);

 private:
  struct Length {
    // In the latest run.
    int32_t value = 0;
    bool is_uploaded = false;
    // The first input that has the dimension, and its extent there.
    const IoPort* source = nullptr;
    int32_t asked = 0;
  };

  Executable& executable_;
  std::span<const Dimension> dimensions_;
  std::vector<Length> lengths_;
};

}  // namespace kiln
