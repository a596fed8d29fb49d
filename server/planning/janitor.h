#pragma once

#include <cstdint>

#include "plan_format/support/periodic.h"
#include "server/catalog/ledger.h"
#include "server/storage/file_store.h"

namespace kiln {

// Saves the ledger and keeps the cache within its limit every few seconds. Each hour it removes
// what nothing needs and sets orphans aside. Any number of replicas may do so at once. Thread-safe.
class Janitor {
 public:
  Janitor(Database& database, FileStore& files, Ledger& ledger, uint64_t limit_bytes);

  absl::StatusOr<v1::Removal> Collect(const v1::CollectGarbageRequest& request);

 private:
  absl::Status MakeRound();
  absl::StatusOr<v1::Removal> RemoveFiles(const v1::CollectGarbageRequest& request);

  Database& database_;
  FileStore& files_;
  Ledger& ledger_;
  const uint64_t limit_bytes_;
  // Only the thread uses these two.
  absl::Time last_collection_ = absl::InfinitePast();
  uint64_t changes_when_within_limit_ = 0;
  Periodic thread_;
};

}  // namespace kiln
