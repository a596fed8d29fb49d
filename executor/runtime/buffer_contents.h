#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "executor/runtime/backend.h"

namespace kiln {

// Fills the buffers of a loaded plan, other than those that the caller passes.
class BufferContents {
 public:
  // `executable` must outlive it.
  BufferContents(const Plan& plan, Executable& executable);

  // Uploads the constants and zeroes the plain buffers around them.
  absl::Status Initialize(const std::vector<Constant>& constants);
  absl::Status ClearCache();
  // See Model.
  absl::Status ResetState();
  absl::Status Poison();

 private:
  absl::Status WriteConstants(uint32_t buffer, const std::vector<Constant>& constants);
  absl::Status Fill(uint32_t buffer, uint8_t byte);

  Executable& executable_;
  // The caller's have size 0.
  std::vector<Buffer> buffers_;
  std::vector<Region> states_;
};

}  // namespace kiln
