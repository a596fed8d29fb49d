#include "server/catalog/kernels.h"
#include "server/catalog/orphans.h"
#include "server/catalog/records.h"
#include "server/catalog/requests.h"
#include "server/catalog/snapshot.h"
#include "server/planning/repair.h"
#include "server/services/replica.h"

namespace kiln {
namespace {

absl::StatusOr<v1::ListPlansResponse> List(const Replica& replica,
                                           const v1::ListPlansRequest& request, Exchange&) {
  replica.ledger.SaveIfFew();
  return replica.database.Read([&](Sql& sql) { return ListPlans(sql, request); });
}

absl::StatusOr<v1::PlanDetails> Show(const Replica& replica, const v1::ShowPlanRequest& request,
                                     Exchange&) {
  replica.ledger.SaveIfFew();
  return replica.database.Read([&](Sql& sql) -> absl::StatusOr<v1::PlanDetails> {
    KILN_ASSIGN_OR_RETURN(const Digest plan, FindPlanByPrefix(sql, request.plan()));
    return ShowPlan(sql, plan);
  });
}

absl::StatusOr<v1::Kernels> Kernels(const Replica& replica, const v1::ListKernelsRequest& request,
                                    Exchange&) {
  return ListKernels(replica.database, replica.files, request);
}

absl::StatusOr<v1::PlanDetails> Pin(const Replica& replica, const v1::PinPlanRequest& request,
                                    Exchange&) {
  return replica.database.Change([&](Sql& sql) -> absl::StatusOr<v1::PlanDetails> {
    KILN_ASSIGN_OR_RETURN(const Digest plan, FindPlanByPrefix(sql, request.plan()));
    if (QueriesOf(sql, plan).empty())
      return absl::FailedPreconditionError("no request points to that plan any more");
    PinPlan(sql, plan, request.pinned());
    return ShowPlan(sql, plan);
  });
}

absl::StatusOr<v1::Removal> RemovePlan(const Replica& replica, const v1::RemovePlanRequest& request,
                                       Exchange&) {
  return replica.files.Remove(
      request.dry_run(),
      [&](Sql& sql, v1::Removal& removal) -> absl::StatusOr<std::vector<Digest>> {
        KILN_ASSIGN_OR_RETURN(const Digest plan, FindPlanByPrefix(sql, request.plan()));
        if (sql.Row("SELECT 1 FROM requests WHERE plan = $1 AND pinned = 1", plan)) {
          return absl::FailedPreconditionError("the plan is pinned; unpin it first");
        }
        sql.Run("DELETE FROM verdicts WHERE plan = $1", plan);
        sql.Run("DELETE FROM leases WHERE work LIKE '%' || $1 || '%'", plan);
        removal.add_removed(plan.Hex());
        return std::vector{plan};
      });
}

absl::Status SendRecords(const Replica& replica, const v1::ExportRecordsRequest&,
                         Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const std::vector<RecordLine> lines, replica.database.Read(ListRecords));
  return exchange.SendFile(FormatRecords(lines));
}

absl::StatusOr<v1::ImportRecordsResponse> TakeRecords(const Replica& replica,
                                                      const v1::ImportRecordsRequest&,
                                                      Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const std::vector<RecordLine> lines, ParseRecords(exchange.upload.view()));
  KILN_RETURN_IF_ERROR(replica.database.Change([&](Sql& sql) { ImportRecords(sql, lines); }));
  v1::ImportRecordsResponse response;
  response.set_imported_records(lines.size());
  return response;
}

absl::StatusOr<v1::Stats> GetStats(const Replica& replica, const v1::GetStatsRequest&, Exchange&) {
  replica.ledger.SaveIfFew();
  KILN_ASSIGN_OR_RETURN(const auto totals, replica.census.Totals());
  return replica.database.Read([&](Sql& sql) {
    const auto counter = [&](const char* name) {
      return sql.Number("SELECT value FROM counters WHERE name = $1", name);
    };
    v1::Stats stats = totals->stats;
    stats.set_cache_limit_bytes(replica.config.cache_limit_bytes);
    stats.set_hits(counter("hits"));
    stats.set_compiles(counter("compiles"));
    stats.set_hit_rate(static_cast<double>(stats.hits()) /
                       std::max(static_cast<double>(stats.hits() + stats.compiles()), 1.0));
    stats.set_sent_bytes(counter("sent_bytes"));
    stats.set_evictions(counter("evictions"));
    return stats;
  });
}

absl::StatusOr<v1::Removal> Collect(const Replica& replica,
                                    const v1::CollectGarbageRequest& request, Exchange&) {
  return replica.janitor.Collect(request);
}

absl::StatusOr<v1::Orphans> Orphans(const Replica& replica, const v1::ListOrphansRequest&,
                                    Exchange&) {
  return ListOrphans(replica.database, replica.files);
}

absl::StatusOr<v1::Orphan> Restore(const Replica& replica, const v1::RestoreOrphanRequest& request,
                                   Exchange&) {
  return RestoreOrphan(replica.database, replica.files, request.digest());
}

absl::StatusOr<v1::Orphans> Purge(const Replica& replica, const v1::PurgeOrphansRequest& request,
                                  Exchange&) {
  return PurgeOrphans(replica.database, replica.files, request);
}

absl::StatusOr<v1::VerifyResponse> Verify(const Replica& replica, const v1::VerifyRequest& request,
                                          Exchange&) {
  return VerifyFiles(replica.database, replica.files, replica.planner, request);
}

absl::Status Export(const Replica& replica, const v1::ExportCatalogRequest&, Exchange& exchange) {
  KILN_RETURN_IF_ERROR(replica.ledger.Save());
  KILN_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ExportCatalog(replica.database));
  return exchange.SendFile(snapshot.SerializeAsString());
}

absl::Status Ancestry(const Replica& replica, const v1::CheckAncestryRequest&, Exchange& exchange) {
  return CheckAncestry(replica.database, exchange.upload.view());
}

absl::StatusOr<v1::Stats> Import(const Replica& replica, const v1::ImportCatalogRequest& request,
                                 Exchange& exchange) {
  KILN_RETURN_IF_ERROR(
      ImportCatalog(replica.database, exchange.upload.view(), request, exchange.caller));
  KILN_RETURN_IF_ERROR(replica.census.CountNow().status());
  return GetStats(replica, {}, exchange);
}

}  // namespace

void AddCacheMethods(const Replica& replica, Router& router) {
  router.OnEach(replica, List, Show, Kernels, Pin, RemovePlan, SendRecords, TakeRecords, GetStats,
                Collect, Orphans, Restore, Purge, Verify, Export, Ancestry, Import);
}

}  // namespace kiln
