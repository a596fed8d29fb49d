#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/records.h"
#include "plan_format/protocol/tuning_session.h"
#include "plan_format/support/digest.h"

namespace kiln {

// A plan file, and the records that it was built from.
struct BuiltPlan {
  SharedBytes file;
  Digest digest;
  TuningRecords records;
};

// The lasting state that one request's tuning reads and changes.
class TuningStore {
 public:
  virtual ~TuningStore() = default;

  // Those of the request's device class, whichever model they came from.
  virtual absl::StatusOr<TuningRecords> GetRecords() = 0;
  virtual absl::Status PutRecords(const TuningRecords& records) = 0;

  // Holds a plan's file, which may be too large for memory, while the result lasts.
  virtual absl::StatusOr<SharedBytes> Collect(const ByteSource& file) = 0;

  // See TuningSession::Claim.
  virtual absl::StatusOr<Grant> Claim(const std::string& work) = 0;

  // Plans that gave wrong output as a whole.
  virtual absl::StatusOr<bool> IsWrong(const Digest& plan) = 0;
  virtual absl::Status MarkWrong(const Digest& plan) = 0;

  // Whether the request points to this plan.
  virtual absl::StatusOr<bool> IsCurrent(const Digest& plan) = 0;
  // Points the request to the plan and returns true, unless it points to a plan other than
  // `current`.
  virtual absl::StatusOr<bool> Promote(const Digest& current, const BuiltPlan& plan) = 0;
};

}  // namespace kiln
