#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/plan.h"

// What one driver made of a plan's kernels, for other devices with exactly that driver.
namespace kiln {

struct ProgramBinary {
  // Indices into Plan::kernels.
  std::vector<uint32_t> kernels;
  std::string bytes;

  bool operator==(const ProgramBinary&) const = default;
};

// Of the kernels' sources and options. Plans that differ only in their weights share binaries.
Digest CodeDigest(const Plan& plan);

std::string EncodeBinaries(const std::vector<ProgramBinary>& programs, const Plan& plan,
                           const GpuInfo& device);

// Refuses a file for other code or another driver, and one that does not hold each kernel once.
absl::StatusOr<std::vector<ProgramBinary>> DecodeBinaries(std::string_view file, const Plan& plan,
                                                          const GpuInfo& device);

}  // namespace kiln
