#include "server/catalog/orphans.h"

#include <algorithm>
#include <set>
#include <vector>

#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/requests.h"
#include "server/catalog/snapshot.h"
#include "server/storage/spool.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr uint64_t kBytesPerRead = 16 << 20;
// A blob may be purged between its write and its entry, which the row then refuses.
constexpr absl::Duration kRememberPurged = absl::Hours(24);

struct Found {
  std::string blob;
  BlobKey key;
  v1::Orphan described;
};

// By the FlatBuffers identifier, which follows the first four bytes.
FileKind KindOf(std::string_view head) {
  if (head.ends_with("KPLN")) return FileKind::kPlan;
  if (head.ends_with("KCHK") || head.ends_with("KKER")) return FileKind::kCheck;
  return head.ends_with("KBIN") ? FileKind::kBinaries : FileKind::kModel;
}

// A model's upload is in the audit log before its blob is written, so no crash explains this.
bool IsModelOfLaterState(Sql& sql, const std::string& blob, FileKind kind) {
  return kind == FileKind::kModel && !sql.Row(
                                         "SELECT 1 FROM audit_log WHERE action = 'UploadFile' "
                                         "AND request LIKE '%' || substr($1, 1, 64) || '%' LIMIT 1",
                                         blob);
}

absl::Status SetAside(Database& database, FileStore& files, const std::string& blob) {
  const absl::StatusOr<std::string> head = files.blobs().Read(blob, 0, 8);
  if (absl::IsNotFound(head.status())) return absl::OkStatus();
  const bool is_segment = BlobKey::Parse(blob).value_or(BlobKey()).is_segment;
  const FileKind kind = is_segment ? FileKind::kPlan : KindOf(head.value_or(""));
  KILN_ASSIGN_OR_RETURN(const bool is_new, database.Transact(Access::kBookkeeping, [&](Sql& sql) {
    if (!sql.Row("INSERT INTO orphans VALUES ($1, $2, 0) ON CONFLICT DO NOTHING RETURNING 1", blob,
                 Name(kind))) {
      return false;
    }
    // A plan that was cut off within its first bytes counts as a model.
    if (!blob.ends_with(".tmp") && IsModelOfLaterState(sql, blob, kind)) SkipVersionNumbers(sql);
    return true;
  }));
  if (is_new) Log("warning", "orphan_set_aside", {{"blob", blob}, {"kind", Name(kind)}});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Found>> Scan(Database& database, FileStore& files, absl::Time before) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> listed, files.UnownedBlobs());
  const std::set<std::string> unowned(listed.begin(), listed.end());
  std::set<std::string> noted;
  KILN_RETURN_IF_ERROR(database.Transact(Access::kBookkeeping, [&](Sql& sql) {
    for (const SqlRow& row : sql.Run("SELECT blob, purged FROM orphans")) {
      const absl::Time written = BlobKey::Parse(row.Text(0)).value_or(BlobKey()).written;
      if (unowned.contains(row.Text(0))) {
        noted.insert(row.Text(0));
      } else if (row.Integer(1) == 0 || written < WallTime() - kRememberPurged) {
        sql.Run("DELETE FROM orphans WHERE blob = $1", row.Text(0));
      }
    }
  }));
  for (const std::string& blob : unowned) {
    if (!noted.contains(blob) && BlobKey::Parse(blob).value_or(BlobKey()).written < before)
      KILN_RETURN_IF_ERROR(SetAside(database, files, blob));
  }
  KILN_ASSIGN_OR_RETURN(const SqlRows rows, database.Read([](Sql& sql) {
    return sql.Run(
        "SELECT o.blob, o.kind, f.digest FROM orphans o "
        "LEFT JOIN files f ON f.digest = substr(o.blob, 1, 64) AND f.damaged = 0 ORDER BY o.blob");
  }));
  std::vector<Found> found;
  for (const SqlRow& row : rows) {
    if (!unowned.contains(row.Text(0))) continue;
    Found& orphan =
        found.emplace_back(Found{row.Text(0), BlobKey::Parse(row.Text(0)).value_or(BlobKey())});
    orphan.described.set_digest(orphan.key.digest.Hex());
    orphan.described.set_kind(row.Text(1));
    orphan.described.set_written_unix_us(absl::ToUnixMicros(orphan.key.written));
    orphan.described.set_has_copy(!row.Text(2).empty());
  }
  std::ranges::stable_sort(found, {}, [](const Found& each) { return each.key.written; });
  return found;
}

// One digest may have been written several times.
absl::StatusOr<std::vector<Found>> FindByPrefix(Database& database, FileStore& files,
                                                const std::string& text) {
  KILN_ASSIGN_OR_RETURN(const std::string prefix, ParseDigestPrefix(text));
  KILN_ASSIGN_OR_RETURN(std::vector<Found> found, Scan(database, files, absl::InfiniteFuture()));
  std::erase_if(found, [&](const Found& each) { return !each.blob.starts_with(prefix); });
  if (found.empty() || prefix.empty())
    return absl::NotFoundError("there is no orphan '" + prefix + "'");
  const auto is_other = [&](const Found& each) { return each.key.digest != found[0].key.digest; };
  if (std::ranges::any_of(found, is_other)) {
    return absl::InvalidArgumentError("several orphans have a digest that starts with '" + prefix +
                                      "'");
  }
  return found;
}

absl::Status ReadWhole(BlobStore& blobs, const std::string& blob, const ByteSink& sink) {
  for (uint64_t offset = 0;; offset += kBytesPerRead) {
    KILN_ASSIGN_OR_RETURN(const std::string piece, blobs.Read(blob, offset, kBytesPerRead));
    KILN_RETURN_IF_ERROR(sink(piece));
    if (piece.size() < kBytesPerRead) return absl::OkStatus();
  }
}

}  // namespace

absl::StatusOr<uint64_t> SetOrphansAside(Database& database, FileStore& files, absl::Time before) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Found> found, Scan(database, files, before));
  return found.size();
}

absl::StatusOr<v1::Orphans> ListOrphans(Database& database, FileStore& files) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Found> found,
                        Scan(database, files, absl::InfiniteFuture()));
  v1::Orphans list;
  for (const Found& orphan : found) *list.add_orphans() = orphan.described;
  return list;
}

absl::StatusOr<v1::Orphan> RestoreOrphan(Database& database, FileStore& files,
                                         const std::string& prefix) {
  KILN_ASSIGN_OR_RETURN(std::vector<Found> found, FindByPrefix(database, files, prefix));
  for (Found& orphan : found) {
    if (orphan.described.kind() != Name(FileKind::kModel))
      return absl::FailedPreconditionError("that orphan is no model");
    KILN_ASSIGN_OR_RETURN(
        const SharedBytes bytes,
        SpoolOnServer(files.spool_folder(),
                      std::bind_front(ReadWhole, std::ref(files.blobs()), orphan.blob)));
    if (Digest::Of(bytes.view()) != orphan.key.digest) continue;
    KILN_RETURN_IF_ERROR(files.Add(FileKind::kModel, orphan.key.digest, bytes.view()));
    orphan.described.set_has_copy(true);
    return orphan.described;
  }
  return absl::DataLossError("that orphan is damaged, or was never written to its end");
}

absl::StatusOr<v1::Orphans> PurgeOrphans(Database& database, FileStore& files,
                                         const v1::PurgeOrphansRequest& request) {
  if (request.all() != request.digest().empty())
    return absl::InvalidArgumentError("name one orphan, or else give --all");
  KILN_ASSIGN_OR_RETURN(const std::vector<Found> found,
                        request.all() ? Scan(database, files, absl::InfiniteFuture())
                                      : FindByPrefix(database, files, request.digest()));
  v1::Orphans purged;
  for (const Found& orphan : found) {
    KILN_ASSIGN_OR_RETURN(
        const auto marked, database.Transact(ChangeUnless(request.dry_run()), [&](Sql& sql) {
          return sql.Row(
              "UPDATE orphans SET purged = 1 WHERE blob = $1 AND NOT EXISTS "
              "(SELECT 1 FROM files f WHERE f.digest = $2 AND f.blob = $1) AND NOT EXISTS "
              "(SELECT 1 FROM segments s WHERE s.digest = $2 AND s.blob = $1) RETURNING 1",
              orphan.blob, orphan.key.digest);
        }));
    if (!marked) continue;
    *purged.add_orphans() = orphan.described;
    if (request.dry_run()) continue;
    KILN_RETURN_IF_ERROR(files.blobs().Remove(orphan.blob));
    Log("info", "orphan_purged", {{"blob", orphan.blob}, {"kind", orphan.described.kind()}});
  }
  return purged;
}

}  // namespace kiln
