#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/support/digest.h"

namespace kiln {

// Files by their digests. It checks no digest itself. Implementations are thread-safe.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // Durable once it returns. It replaces any blob of that digest, which may be damaged.
  virtual absl::Status Put(const Digest& digest, std::string_view bytes) = 0;
  // Fewer bytes if the blob ends sooner. NotFound if there is no such blob.
  virtual absl::StatusOr<std::string> Read(const Digest& digest, uint64_t offset,
                                           uint64_t size) = 0;
  // Succeeds if there is no such blob.
  virtual absl::Status Remove(const Digest& digest) = 0;
  virtual absl::StatusOr<std::vector<Digest>> List() = 0;
};

// One file per blob. Opening removes the writes that a crash left unfinished.
absl::StatusOr<std::unique_ptr<BlobStore>> OpenFolderBlobStore(const std::filesystem::path& folder);

}  // namespace kiln
