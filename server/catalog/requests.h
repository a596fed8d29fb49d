#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/checks.h"
#include "server/storage/database.h"

// The plan cache: which plan each request points to.
namespace kiln {

// "cl NVIDIA H100", fit to be stored as text.
std::string DeviceLabel(const GpuInfo& gpu);

struct NewPlan {
  Digest digest;
  Plan plan;
  // What it was built from, if its check is one of its kernels. See CheckSource.
  std::string records;
};
// Points the query's request to a plan whose file has been added. Its pin and its demand stay, and
// a plan of an earlier compiler is kept to fall back on.
void PointRequest(Sql& sql, const PlanQuery& query, const NewPlan& added, bool is_promotion);

struct Pointer {
  Digest plan;
  // Its CodeDigest.
  std::string code;
  uint64_t sequence = 0;
  bool is_pinned = false;
  // An earlier compiler made it, and it is not pinned.
  bool is_outdated = false;
  std::optional<Digest> earlier_plan;
  // As in NewPlan. Empty if another compiler made the plan.
  std::string records;
};
// Nothing also if the plan is damaged.
std::optional<Pointer> FindRequest(Sql& sql, const Digest& request);

// The check that judges the plan.
CheckSource CheckOf(const PlanQuery& query, const Pointer& pointer);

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
