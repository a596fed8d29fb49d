#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/tuning_session.h"
#include "plan_format/service/service.pb.h"
#include "plan_format/support/status_macros.h"

// Between plain values and the messages of service.proto. FromWire trusts nothing.
namespace kiln {

v1::PlanOptions ToWire(const PlanOptions& options);
absl::StatusOr<PlanOptions> FromWire(const v1::PlanOptions& wire);

// Says which formats this library reads and which features it runs. FromWire insists on the plain
// format, and leaves the features to CheckFeatures.
v1::PlanQuery ToWire(const PlanQuery& query);
absl::StatusOr<PlanQuery> FromWire(const v1::PlanQuery& wire);

v1::DeclaredInput ToWire(const DeclaredInput& input);
absl::StatusOr<DeclaredInput> FromWire(const v1::DeclaredInput& wire);

v1::DeclaredSignature ToWire(const DeclaredSignature& signature);
absl::StatusOr<DeclaredSignature> FromWire(const v1::DeclaredSignature& wire);

// FailedPrecondition unless the sender of the query can load the offer's plan.
absl::Status CheckFeatures(const v1::Offer& offer, const v1::PlanQuery& query);

// An offer of only the plan. The segments that come back are in order, apart and within
// kMaxFileBytes.
v1::Offer ToWire(const PlanManifest& manifest);
absl::StatusOr<PlanManifest> FromWire(const v1::Offer& wire);

v1::Proposal ToWire(const TuningTask& proposal);
absl::StatusOr<TuningTask> FromWire(const v1::Proposal& wire);

v1::Measurement ToWire(const Measurement& measurement);
absl::StatusOr<Measurement> FromWire(const v1::Measurement& wire);

// Leaves the query unset.
v1::ConfirmRequest ToWire(const PlanComparison& comparison);
absl::StatusOr<PlanComparison> FromWire(const v1::ConfirmRequest& wire);

template <typename Values, typename Wire>
void ListToWire(const Values& values, google::protobuf::RepeatedPtrField<Wire>* list) {
  for (const auto& value : values) list->Add(ToWire(value));
}

template <typename Value, typename Wire>
absl::StatusOr<std::vector<Value>> ListFromWire(
    const google::protobuf::RepeatedPtrField<Wire>& list) {
  std::vector<Value> values;
  for (const Wire& wire : list) {
    KILN_ASSIGN_OR_RETURN(values.emplace_back(), FromWire(wire));
  }
  return values;
}

}  // namespace kiln
