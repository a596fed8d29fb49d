#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/service/admin.pb.h"
#include "server/storage/file_store.h"

// Blobs that the catalog does not know. A crash leaves one, but so does starting on a copy or an
// older state of the catalog, and then they are the only copies of newer models. They are set aside
// by a row in the catalog and stay where they are, since another server may be using them.
// A model that the catalog has never heard of also makes it skip version numbers.
namespace kiln {

// Notes and logs those written before that time, each once. Returns how many there are.
absl::StatusOr<uint64_t> SetOrphansAside(Database& database, FileStore& files, absl::Time before);

// These three see every orphan, however new. admin.proto has the contracts.
absl::StatusOr<v1::Orphans> ListOrphans(Database& database, FileStore& files);
absl::StatusOr<v1::Orphan> RestoreOrphan(Database& database, FileStore& files,
                                         const std::string& prefix);
absl::StatusOr<v1::Orphans> PurgeOrphans(Database& database, FileStore& files,
                                         const v1::PurgeOrphansRequest& request);

}  // namespace kiln
