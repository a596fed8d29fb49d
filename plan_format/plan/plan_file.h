#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "plan_format/plan/features.h"
#include "plan_format/plan/plan.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/shared_bytes.h"

// The .kplan file: a FlatBuffer head, then one aligned segment per constant, with zeros between.
namespace kiln {

// The two have one layout. A plan has the second only if it needs a feature, since readers of the
// first do not look for features.
inline constexpr uint32_t kPlainPlanFormat = 1;
inline constexpr uint32_t kPlanFormatWithFeatures = 2;

// Equal plans give equal bytes.
std::string EncodePlan(const Plan& plan);
// The same in pieces, for a caller that has hashed each constant already. Their `data` is not read.
using WriteConstant = absl::FunctionRef<absl::Status(size_t index, const ByteSink&)>;
absl::Status WritePlan(const Plan& plan, std::span<const Digest> constant_digests,
                       WriteConstant write_constant, const ByteSink& sink);

// Whether the bytes carry a plan's identifier. They may still be damaged.
bool LooksLikePlan(std::string_view file);

// Checks the structure, the hashes of head and segments, and then VerifyPlan. The result's
// constants point into `file`, which must outlive it.
absl::StatusOr<Plan> DecodePlan(std::string_view file);
// The same without hashing the constants, for bytes that were just made or checked.
absl::StatusOr<Plan> DecodeIntactPlan(std::string_view file);

// The same from the first segment alone. The constants have no data.
absl::StatusOr<Plan> DecodePlanHead(std::string_view head);

// A plan's file, whose segments need not lie together. Cheap to copy.
struct PlanFile {
  // Checks all but the constants' hashes and VerifyPlan.
  static absl::StatusOr<PlanFile> Split(const SharedBytes& file);

  uint64_t size() const;
  absl::Status Write(const ByteSink& sink) const;
  // Of the whole file.
  Digest Hash() const;

  // As DecodeIntactPlan. The result's constants point into the segments.
  absl::StatusOr<Plan> Decode() const;
  // The file of a plan that came from Decode, and has changed in all but its constants.
  absl::StatusOr<PlanFile> WithHeadOf(const Plan& plan) const;

  // The head, and then each constant.
  std::vector<SharedBytes> segments;
};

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
