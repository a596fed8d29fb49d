#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/requests.h"
#include "server/storage/database.h"

// What enrolled devices have proven, what is left for them to do, and what the fleet will ask for.
namespace kiln {

v1::GetWorkResponse ListWork(Sql& sql, const GpuInfo& gpu);
void FinishTuning(Sql& sql, const Digest& request);

// An empty failure proves the plan on the query's driver, and any other withdraws it until it is
// removed. A plan that is proven wherever it was tried needs no earlier one. Returns whether it was
// withdrawn now.
bool RecordProof(Sql& sql, const PlanQuery& query, const Pointer& pointer,
                 const std::string& self_check, const std::string& failure);

// A ranking lasts as long as its request. It may name each back end once.
absl::Status RecordRanking(Sql& sql, const Digest& request, const v1::Ranking& ranking);
v1::Ranking FindRanking(Sql& sql, const Digest& request);

absl::StatusOr<v1::ListTargetsResponse> ListTargets(Sql& sql,
                                                    const v1::ListTargetsRequest& request);

}  // namespace kiln
