#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/features.h"
#include "plan_format/plan/plan.h"

// The .kplan file: a FlatBuffer head, then one aligned segment per constant, with zeros between.
namespace kiln {

// The two have one layout. A plan has the second only if it needs a feature, since readers of the
// first do not look for features.
inline constexpr uint32_t kPlainPlanFormat = 1;
inline constexpr uint32_t kPlanFormatWithFeatures = 2;

// Equal plans give equal bytes.
std::string EncodePlan(const Plan& plan);
// The same, for a caller that has hashed each constant already.
std::string EncodePlan(const Plan& plan, std::span<const Digest> constant_digests);

// Whether the bytes carry a plan's identifier. They may still be damaged.
bool LooksLikePlan(std::string_view file);

// Checks the structure, the hashes of head and segments, and then VerifyPlan. The result's
// constants point into `file`, which must outlive it.
absl::StatusOr<Plan> DecodePlan(std::string_view file);
// The same without hashing the constants, for bytes that were just made or checked.
absl::StatusOr<Plan> DecodeIntactPlan(std::string_view file);

// Recomputes the hash of a head that was edited in place, so that tests and fuzzers reach the
// checks behind it. Does nothing if the head cannot be found.
void ResealPlanHead(std::string& file);

struct FileSegment {
  uint64_t offset = 0;
  uint64_t size = 0;
  Digest digest;
};

// FeaturesOf the plan, from its head alone.
absl::StatusOr<std::vector<Feature>> ListFeatures(std::string_view file);

// The head and then each constant, in file order. Writing them at their offsets over zeros gives
// the file back; it ends with the last one.
absl::StatusOr<std::vector<FileSegment>> ListSegments(std::string_view file);

}  // namespace kiln
