#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/requests.h"
#include "server/storage/database.h"

// The devices that have been seen, what enrolled ones have proven, and what is left for them to do.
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

void RecordDriver(Sql& sql, const GpuInfo& gpu);
// A plan that it says has failed moves to the front of ListWork, unless it has a verdict.
void RecordReport(Sql& sql, const GpuInfo& gpu, const v1::DeviceReport& report);

absl::StatusOr<v1::ListDevicesResponse> ListDevices(Sql& sql,
                                                    const v1::ListDevicesRequest& request);
absl::StatusOr<v1::ListTargetsResponse> ListTargets(Sql& sql,
                                                    const v1::ListTargetsRequest& request);

}  // namespace kiln
