#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "plan_format/support/shared_bytes.h"
#include "server/storage/blob_key.h"
#include "server/storage/blob_store.h"
#include "server/storage/database.h"
#include "server/storage/hot_cache.h"
#include "server/storage/shared_segments.h"

namespace kiln {

enum class FileKind : uint8_t { kModel, kPlan, kCheck, kBinaries };
// "model", "plan", "check" or "binaries".
std::string Name(FileKind kind);

// Files are checked, kept in memory and sent in blocks of this size. Stored digests depend on it.
inline constexpr uint64_t kBlockBytes = 256 << 10;

struct FileEntry {
  Digest digest;
  FileKind kind = FileKind::kModel;
  uint64_t size = 0;
  std::string blob;
  // The raw digest of each block.
  std::string block_digests;
  std::vector<Extent> extents;
};

// Files by their digests: keeps the catalog and the blob store in step, across replicas. A blob is
// written before its entry and removed after it, under a key that is never used again. Every byte
// that is read is checked. A file found damaged is NotFound until it is added again. Thread-safe.
class FileStore {
 public:
  // `store_id` marks the blobs of this catalog. So many bytes of blocks are kept in memory.
  FileStore(Database& database, std::unique_ptr<BlobStore> blobs, std::string store_id,
            uint64_t hot_bytes, std::filesystem::path spool_folder);

  // For SpoolOnServer.
  const std::filesystem::path& spool_folder() const { return spool_folder_; }

  // `refer` runs in the transaction that adds the file, so nothing can evict it in between.
  absl::Status Add(FileKind kind, const Digest& digest, std::string_view file,
                   const std::function<absl::Status(Sql&)>& refer = {});

  absl::StatusOr<std::shared_ptr<const FileEntry>> Find(const Digest& digest);
  // The block that holds this offset.
  absl::StatusOr<SharedBytes> ReadBlock(const FileEntry& file, uint64_t offset);
  // The same, if it is in memory.
  std::optional<SharedBytes> PeekBlock(const FileEntry& file, uint64_t offset);
  // From the blob store, whatever is in memory.
  absl::Status Stream(FileKind kind, const Digest& digest, const ByteSink& sink);
  absl::StatusOr<SharedBytes> Read(FileKind kind, const Digest& digest);
  // The same without keeping the bytes. With `marks`, what it finds replaces what was noted.
  absl::Status Verify(const Digest& digest, bool marks);

  // Removes the files that `choose` returns, and what refers to them, in its transaction.
  using Choose = absl::FunctionRef<absl::StatusOr<std::vector<Digest>>(Sql&, v1::Removal&)>;
  absl::StatusOr<v1::Removal> Remove(bool dry_run, Choose choose);

  // The keys of this catalog's blobs that no file owns, which includes those being added or removed
  // just now.
  absl::StatusOr<std::vector<std::string>> UnownedBlobs();
  BlobStore& blobs() { return *blobs_; }

 private:
  absl::StatusOr<FileEntry> Load(const Digest& digest, bool even_if_damaged = false);
  // Passes on up to `count` blocks from `first`.
  absl::Status ReadBlocks(
      const FileEntry& file, uint64_t first, uint64_t count, bool marks,
      absl::FunctionRef<absl::Status(uint64_t index, std::string_view block)> take);
  // Returns the key of the file's own blob.
  absl::StatusOr<std::string> WriteOwnBlob(const Digest& digest, std::string_view file,
                                           const NewSegments& segments);
  // What stays behind is an orphan.
  void RemoveBlobs(const std::vector<std::string>& keys);

  Database& database_;
  const std::unique_ptr<BlobStore> blobs_;
  const std::string store_id_;
  const std::filesystem::path spool_folder_;
  HotCache<FileEntry> entries_;
  Lru<SharedBytes> blocks_;
  // Bounds the memory of blocks being read, and makes a crowd read each of them about once.
  Gate readers_{4};
};

}  // namespace kiln
