#include "server/planning/janitor.h"

#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/garbage.h"
#include "server/catalog/orphans.h"
#include "server/catalog/reports.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr absl::Duration kPause = absl::Seconds(5);
constexpr absl::Duration kCollectEvery = absl::Hours(1);
// A device has this long between being offered a file and reading it. It covers the ledger's delay.
constexpr absl::Duration kSpareFiles = absl::Seconds(10);
// Until an import ends, nothing needs the files that it has uploaded.
constexpr absl::Duration kSpareUnneeded = absl::Hours(24);
// A publish examines a model between its upload and its version.
constexpr absl::Duration kSpareUploads = absl::Minutes(10);
// A blob that is being added just now is not worth a warning.
constexpr absl::Duration kSpareBlobs = absl::Minutes(1);

absl::Time Before(const v1::CollectGarbageRequest& request, absl::Duration usual) {
  return WallTime() -
         (request.has_spare_seconds() ? absl::Seconds(request.spare_seconds()) : usual);
}

}  // namespace

Janitor::Janitor(Database& database, FileStore& files, Ledger& ledger, uint64_t limit_bytes)
    : database_(database),
      files_(files),
      ledger_(ledger),
      limit_bytes_(limit_bytes),
      thread_(kPause, [this] { LogIfFailed("janitor", MakeRound()); }) {}

absl::StatusOr<v1::Removal> Janitor::Collect(const v1::CollectGarbageRequest& request) {
  LogIfFailed("ledger", ledger_.Save());
  // First, since what it finds protects models from eviction.
  KILN_ASSIGN_OR_RETURN(const uint64_t orphans,
                        SetOrphansAside(database_, files_, WallTime() - kSpareBlobs));
  KILN_ASSIGN_OR_RETURN(v1::Removal removal, RemoveFiles(request));
  removal.set_orphans(orphans);
  KILN_RETURN_IF_ERROR(database_.Transact(ChangeUnless(request.dry_run()), ForgetOldRows));
  return removal;
}

absl::StatusOr<v1::Removal> Janitor::RemoveFiles(const v1::CollectGarbageRequest& request) {
  const Spared spared = {.any = Before(request, kSpareFiles),
                         .upload = Before(request, kSpareUploads),
                         .unneeded = Before(request, kSpareUnneeded)};
  KILN_ASSIGN_OR_RETURN(
      v1::Removal removal, files_.Remove(request.dry_run(), [&](Sql& sql, v1::Removal&) {
        return ChooseGarbage(sql, request.has_cache_bytes() ? request.cache_bytes() : limit_bytes_,
                             spared);
      }));
  if (!request.dry_run()) ledger_.Count("evictions", static_cast<int64_t>(removal.files()));
  return removal;
}

absl::Status Janitor::MakeRound() {
  if (absl::Now() - last_collection_ > kCollectEvery) {
    KILN_RETURN_IF_ERROR(Collect({}).status());
    last_collection_ = absl::Now();
    return absl::OkStatus();
  }
  LogIfFailed("ledger", ledger_.Save());
  LogIfFailed("reports", TallyEarlierReports(database_));
  // The replica that adds a file is the one that makes room for it.
  const uint64_t changes = database_.changes();
  if (changes == changes_when_within_limit_) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const uint64_t bytes, database_.Read(EvictableBytes));
  if (bytes > limit_bytes_) return RemoveFiles({}).status();
  changes_when_within_limit_ = changes;
  return absl::OkStatus();
}

}  // namespace kiln
