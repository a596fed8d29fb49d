#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/plan.h"

// Between Plan and its FlatBuffer, which holds the digests of the constants but not their bytes.
namespace kiln {

std::string PackPlan(const Plan& plan, std::span<const Digest> constant_digests);

struct UnpackedPlan {
  // Unverified, and its constants have no data.
  Plan plan;
  std::vector<Digest> constant_digests;
};

// Checks only that the FlatBuffer is well formed, and needs no feature that this reader lacks. A
// later entry point that does comes back refused.
absl::StatusOr<UnpackedPlan> UnpackPlan(std::string_view flatbuffer);

}  // namespace kiln
