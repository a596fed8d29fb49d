#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "plan_format/service/messages.h"
#include "server/storage/database.h"

// The plan cache: which plan each request points to.
namespace kiln {

// "cl NVIDIA H100", fit to be stored as text.
std::string DeviceLabel(const GpuInfo& gpu);

// Points the query's request to a plan whose file has been added. Its pin and its demand stay.
void PointRequest(Sql& sql, const PlanQuery& query, const Digest& digest, const Plan& plan,
                  bool is_promotion);

struct Pointer {
  Digest plan;
  bool is_pinned = false;
};
// Nothing also if the plan is damaged.
std::optional<Pointer> FindRequest(Sql& sql, const Digest& request);

struct FoundOffer {
  v1::Offer offer;
  // The model is published, and nobody has asked for this self-check yet.
  bool needs_check = false;
};
// If there is none, `missing` is the query that has yet to be compiled: this or its conservative
// one.
std::optional<FoundOffer> FindOffer(Sql& sql, const PlanQuery& query, PlanQuery& missing);

absl::StatusOr<v1::ListPlansResponse> ListPlans(Sql& sql, const v1::ListPlansRequest& filter);

// The one plan whose digest starts so.
absl::StatusOr<Digest> FindPlanByPrefix(Sql& sql, const std::string& text);
v1::PlanDetails ShowPlan(Sql& sql, const Digest& plan);
void PinPlan(Sql& sql, const Digest& plan, bool is_pinned);
// The queries that point to it.
std::vector<PlanQuery> QueriesOf(Sql& sql, const Digest& plan);

// Lower case. Empty is allowed.
absl::StatusOr<std::string> ParseDigestPrefix(const std::string& text);

}  // namespace kiln
