#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Bytes by key. A key has letters, digits and dots, and is written once. Implementations are
// thread-safe.
class BlobStore {
 public:
  virtual ~BlobStore() = default;

  // Durable once it returns.
  virtual absl::Status Put(const std::string& key, std::string_view bytes) = 0;
  // Fewer bytes if the blob ends sooner. NotFound only if the store is there and the blob is not.
  virtual absl::StatusOr<std::string> Read(const std::string& key, uint64_t offset,
                                           uint64_t size) = 0;
  // Durable too. Succeeds if there is no such blob.
  virtual absl::Status Remove(const std::string& key) = 0;
  // An unfinished write may appear as its key with more after it.
  virtual absl::StatusOr<std::vector<std::string>> List() = 0;
};

// One file per blob.
absl::StatusOr<std::unique_ptr<BlobStore>> OpenFolderBlobStore(const std::filesystem::path& folder);

struct S3Options {
  // s3://BUCKET or s3://BUCKET/PREFIX.
  std::string url;
  // Such as http://127.0.0.1:8333. Empty means Amazon's.
  std::string endpoint;
  std::string region = "us-east-1";
  std::string access_key;
  std::string secret_key;
  std::string session_token;
};

// Where requests for the bucket go. It ends with a slash.
std::string S3BucketUrl(const S3Options& options, const std::string& bucket);

// Fails unless the bucket can be listed. Transient failures are retried, with growing pauses.
absl::StatusOr<std::unique_ptr<BlobStore>> OpenS3BlobStore(const S3Options& options);

}  // namespace kiln
