#include "server/planning/repair.h"

#include "absl/strings/escaping.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/consistency.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

constexpr int kFilesPerCall = 64;
constexpr uint64_t kBytesPerCall = 256 << 20;

// Says what it did.
absl::StatusOr<std::string> Repair(Database& database, FileStore& files, Planner& planner,
                                   const Digest& digest) {
  KILN_ASSIGN_OR_RETURN(const std::vector<PlanQuery> queries,
                        database.Read([&](Sql& sql) { return QueriesOf(sql, digest); }));
  for (const PlanQuery& query : queries) {
    const absl::Status status = planner.Compile(query).status();
    // Without its model, the plan can only be dropped.
    if (!absl::IsNotFound(status)) KILN_RETURN_IF_ERROR(status);
  }
  if (files.Verify(digest, /*marks=*/true).ok()) return "compiled again";
  const auto choose = [&](Sql& sql, v1::Removal&) -> absl::StatusOr<std::vector<Digest>> {
    if (sql.Row("SELECT 1 FROM published_files WHERE digest = $1", digest)) {
      return absl::FailedPreconditionError("publish the same file again, or import it");
    }
    return std::vector{digest};
  };
  KILN_RETURN_IF_ERROR(files.Remove(/*dry_run=*/false, choose).status());
  return "dropped";
}

}  // namespace

absl::StatusOr<v1::VerifyResponse> VerifyFiles(Database& database, FileStore& files,
                                               Planner& planner, const v1::VerifyRequest& request) {
  KILN_ASSIGN_OR_RETURN(const std::string after, ParseDigestPrefix(request.after()));
  v1::VerifyResponse response;
  if (after.empty()) {
    KILN_ASSIGN_OR_RETURN(const std::vector<std::string> faults, FindCatalogFaults(database));
    response.mutable_catalog_faults()->Add(faults.begin(), faults.end());
    if (!faults.empty()) return response;
  }
  KILN_ASSIGN_OR_RETURN(const SqlRows rows, database.Read([&](Sql& sql) {
    response.set_total_files(sql.Number("SELECT count(*) FROM files"));
    return sql.Run(
        "SELECT digest, kind, size FROM files WHERE digest > $1 ORDER BY digest LIMIT $2", after,
        kFilesPerCall);
  }));
  for (const SqlRow& row : rows) {
    if (response.read_bytes() > kBytesPerCall) break;
    response.set_next(row.Text(0));
    response.set_files(response.files() + 1);
    response.set_read_bytes(response.read_bytes() + row.Integer(2));
    const absl::Status status = files.Verify(row.Hash(0), request.repair());
    if (!absl::IsNotFound(status)) {
      KILN_RETURN_IF_ERROR(status);
      continue;
    }
    KILN_ASSIGN_OR_RETURN(const auto still_listed, database.Read([&](Sql& sql) {
      return sql.Row("SELECT 1 FROM files WHERE digest = $1", row.Text(0));
    }));
    if (!still_listed) continue;
    v1::DamagedFile& damaged = *response.add_damaged();
    damaged.set_digest(row.Text(0));
    damaged.set_kind(row.Text(1));
    if (!request.repair()) continue;
    const absl::StatusOr<std::string> note = Repair(database, files, planner, row.Hash(0));
    damaged.set_repaired(note.ok());
    damaged.set_note(note.ok() ? *note : absl::CHexEscape(note.status().message()));
  }
  return response;
}

}  // namespace kiln
