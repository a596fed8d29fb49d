#include <cmath>
#include <memory>

#include "plan_format/protocol/histogram.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/wire.h"
#include "server/catalog/fleet.h"
#include "server/services/file_sender.h"
#include "server/services/statements.h"

namespace kiln {
namespace {

constexpr size_t kLongestReport = 16 << 10;

absl::StatusOr<PlanQuery> QueryOf(const v1::GetPlanRequest& request, Statements& statements) {
  if (request.name().empty()) return FromWire(request.query());
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  KILN_ASSIGN_OR_RETURN(const auto resolved, statements.Resolve(name));
  KILN_ASSIGN_OR_RETURN(const v1::Member member, FindMember(resolved->mapping.current(), name));
  v1::PlanQuery query = request.query();
  query.set_model(member.model());
  return FromWire(query);
}

absl::Status TakeReport(const v1::DeviceReport& report, Statements& statements, Ledger& ledger) {
  if (report.ByteSizeLong() > kLongestReport)
    return absl::InvalidArgumentError("a report has at most 16 KiB");
  for (const double time : {report.latency_us(), report.first_result_us()}) {
    if (!std::isfinite(time) || time < 0)
      return absl::InvalidArgumentError("the latency is no time");
  }
  KILN_RETURN_IF_ERROR(TimeHistogram::Check(report.latencies()));
  KILN_RETURN_IF_ERROR(CheckName("device's identity", report.device_id()));
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(report.name()));
  KILN_RETURN_IF_ERROR(statements.Resolve(name).status());
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, DecodeGpuInfo(report.gpu_info()));
  return ledger.NoteReport(gpu, {DriverKey::Of(gpu), name, report});
}

absl::StatusOr<std::optional<DriverKey>> DriverOf(const v1::ResolveNameRequest& request) {
  if (request.device_class().empty() && request.driver().empty()) return std::nullopt;
  KILN_ASSIGN_OR_RETURN(const Digest device_class, Digest::FromHex(request.device_class()));
  KILN_ASSIGN_OR_RETURN(const Digest driver, Digest::FromHex(request.driver()));
  return DriverKey{device_class.Hex(), driver.Hex()};
}

}  // namespace

void AddPlansService(const Replica& replica, Router& router) {
  const auto statements = std::make_shared<Statements>(replica);
  const auto sender = std::make_shared<FileSender>(replica);

  router.On([=](const v1::ResolveNameRequest& request, Exchange&) -> absl::StatusOr<v1::Signed> {
    KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
    KILN_ASSIGN_OR_RETURN(const std::optional<DriverKey> driver, DriverOf(request));
    KILN_ASSIGN_OR_RETURN(const auto resolved, statements->Resolve(name, driver));
    return resolved->sealed;
  });
  router.On([=](const v1::GetPlanRequest& request,
                Exchange& exchange) -> absl::StatusOr<v1::GetPlanResponse> {
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, QueryOf(request, *statements));
    return statements->Offer(query, request, exchange);
  });
  router.On([=](const v1::ReadFileRequest& request, Exchange& exchange) {
    return sender->Send(request, exchange);
  });
  router.OnOpenFile(std::bind_front(&FileSender::Open, sender));
  router.On([=](const v1::GetRankingRequest& request, Exchange&) -> absl::StatusOr<v1::Ranking> {
    KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
    return replica.database.Read([&](Sql& sql) { return FindRanking(sql, RequestKey(query)); });
  });
  router.On([=](const v1::DeviceReport& report, Exchange&) {
    return TakeReport(report, *statements, replica.ledger);
  });
}

}  // namespace kiln
