#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "compiler/tuning/session.h"
#include "plan_format/plan/binaries.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/protocol/wire.h"
#include "server/catalog/fleet.h"
#include "server/catalog/leases.h"
#include "server/catalog/requests.h"
#include "server/planning/request_store.h"
#include "server/services/replica.h"
#include "server/support/log.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

constexpr size_t kLongestWork = 512;

absl::StatusOr<std::unique_ptr<TuningSession>> SessionFor(const Replica& replica,
                                                          const v1::PlanQuery& wire) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(wire));
  return NewTuningSession(NewWorkerCompiler(replica.workers, replica.files, query),
                          NewRequestStore(replica.database, replica.files, replica.workers, query));
}

absl::StatusOr<v1::GetWorkResponse> GetWork(const Replica& replica,
                                            const v1::GetWorkRequest& request, Exchange&) {
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, DecodeGpuInfo(request.gpu_info()));
  KILN_RETURN_IF_ERROR(replica.ledger.Save());
  KILN_RETURN_IF_ERROR(
      replica.database.Transact(Access::kBookkeeping, [&](Sql& sql) { RecordDriver(sql, gpu); }));
  return replica.database.Read([&](Sql& sql) { return ListWork(sql, gpu); });
}

absl::StatusOr<v1::ClaimResponse> Claim(const Replica& replica, const v1::ClaimRequest& request,
                                        Exchange&) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
  KILN_RETURN_IF_ERROR(CheckName("holder", request.holder()));
  if (request.work().size() > kLongestWork)
    return absl::InvalidArgumentError("the name of the work is too long");
  // A kernel is the class's, whichever model has it. A whole plan is the request's.
  const std::string scope = absl::StartsWith(request.work(), kWholePlan) ? RequestKey(query).Hex()
                                                                         : DeviceClass(query.gpu);
  const std::string work =
      request.work().empty() ? "" : scope + " " + absl::CHexEscape(request.work());
  KILN_ASSIGN_OR_RETURN(
      const Grant grant, replica.database.Transact(Access::kBookkeeping, [&](Sql& sql) {
        return ClaimWork(sql, work, request.holder(), replica.config.tuning_lease);
      }));
  v1::ClaimResponse response;
  response.set_granted(grant.is_granted);
  response.set_abandoned(grant.abandoned);
  response.set_lease_ms(absl::ToInt64Milliseconds(replica.config.tuning_lease));
  return response;
}

absl::StatusOr<v1::ProposeResponse> Propose(const Replica& replica,
                                            const v1::ProposeRequest& request, Exchange&) {
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  KILN_ASSIGN_OR_RETURN(const auto proposals, session->Propose(request.max_configs()));
  v1::ProposeResponse response;
  ListToWire(proposals, response.mutable_proposals());
  return response;
}

absl::Status GetTrial(const Replica& replica, const v1::GetTrialRequest& request,
                      Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  const std::vector<std::string> configs(request.configs().begin(), request.configs().end());
  KILN_ASSIGN_OR_RETURN(const SharedBytes file, session->GetTrial(request.key(), configs));
  return exchange.SendFile(file.view());
}

absl::StatusOr<v1::ReportResponse> Report(const Replica& replica, const v1::ReportRequest& request,
                                          Exchange&) {
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  KILN_ASSIGN_OR_RETURN(const auto measured, ListFromWire<Measurement>(request.measurements()));
  v1::ReportResponse response;
  KILN_ASSIGN_OR_RETURN(*response.mutable_winner(), session->Report(request.key(), measured));
  return response;
}

absl::Status GetCandidate(const Replica& replica, const v1::GetCandidateRequest& request,
                          Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  KILN_ASSIGN_OR_RETURN(const std::optional<SharedBytes> file, session->GetCandidate());
  return file ? exchange.SendFile(file->view()) : absl::OkStatus();
}

absl::Status GetCandidateCheck(const Replica& replica, const v1::GetCandidateCheckRequest& request,
                               Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
  KILN_ASSIGN_OR_RETURN(const auto stored, replica.database.Read([&](Sql& sql) {
    const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query));
    const bool is_whole = pointer && pointer->records.empty();
    return is_whole ? FindCheck(sql, CheckSource::OfModel(query).key) : std::nullopt;
  }));
  if (const auto digest = Digest::FromHex(stored ? stored->file : ""); digest.ok()) {
    const absl::StatusOr<SharedBytes> file = replica.files.Read(FileKind::kCheck, *digest);
    if (file.ok()) return exchange.SendFile(file->view());
  }
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  KILN_ASSIGN_OR_RETURN(const std::string file, session->GetCandidateCheck());
  return exchange.SendFile(file);
}

absl::StatusOr<v1::ConfirmResponse> Confirm(const Replica& replica,
                                            const v1::ConfirmRequest& request, Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const auto session, SessionFor(replica, request.query()));
  KILN_ASSIGN_OR_RETURN(const PlanComparison comparison, FromWire(request));
  KILN_ASSIGN_OR_RETURN(const bool promoted, session->Confirm(comparison));
  if (promoted) {
    Log("info", "promoted",
        {{"plan", request.candidate()},
         {"caller", exchange.caller.name},
         {"was_us", request.current_us()},
         {"now_us", request.candidate_us()}});
  }
  v1::ConfirmResponse response;
  response.set_promoted(promoted);
  return response;
}

absl::Status Finish(const Replica& replica, const v1::FinishTuningRequest& request, Exchange&) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
  return replica.database.Transact(Access::kBookkeeping,
                                   [&](Sql& sql) { FinishTuning(sql, RequestKey(query)); });
}

absl::Status ReportProof(const Replica& replica, const v1::ReportProofRequest& request,
                         Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
  KILN_ASSIGN_OR_RETURN(const Digest plan, Digest::FromHex(request.plan()));
  return replica.database.Change([&](Sql& sql) {
    const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query));
    if (!pointer || pointer->plan != plan)
      return absl::AbortedError("the request has another plan by now");
    const Digest driver = DriverDigest(query.gpu);
    if (RecordProof(sql, query, *pointer, request.self_check(), request.failure())) {
      const std::string about = absl::StrCat("plan: ", plan.Hex(), " driver: ", driver.Hex(),
                                             " failure: ", absl::CHexEscape(request.failure()));
      FinishAuditEntry(sql, BeginAuditEntry(sql, exchange.caller, "WithdrawPlan", about),
                       absl::OkStatus());
    }
    return absl::OkStatus();
  });
}

absl::Status ReportRanking(const Replica& replica, const v1::ReportRankingRequest& request,
                           Exchange&) {
  KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request.query()));
  return replica.database.Transact(Access::kBookkeeping, [&](Sql& sql) {
    return RecordRanking(sql, RequestKey(query), request.ranking());
  });
}

absl::Status UploadBinaries(const Replica& replica, const v1::UploadBinariesRequest& request,
                            Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, DecodeGpuInfo(request.gpu_info()));
  KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(request.plan()));
  KILN_ASSIGN_OR_RETURN(const SharedBytes file, replica.files.Read(FileKind::kPlan, digest));
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodeIntactPlan(file.view()));
  KILN_RETURN_IF_ERROR(DecodeBinaries(exchange.upload.view(), plan, gpu).status());
  return replica.files.Add(FileKind::kBinaries, exchange.upload_digest, exchange.upload.view(),
                           [&](Sql& sql) {
                             sql.Run(
                                 "INSERT INTO binaries VALUES ($1, $2, $3) ON CONFLICT (code, "
                                 "driver) DO UPDATE SET file = $3",
                                 CodeDigest(plan), DriverDigest(gpu), exchange.upload_digest);
                             return absl::OkStatus();
                           });
}

}  // namespace

void AddTuningService(const Replica& replica, Router& router) {
  router.OnEach(replica, GetWork, Claim, Propose, GetTrial, Report, GetCandidate, GetCandidateCheck,
                Confirm, Finish, ReportProof, ReportRanking, UploadBinaries);
}

}  // namespace kiln
