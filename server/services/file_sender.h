#pragma once

#include "server/services/replica.h"

namespace kiln {

// Answers ReadFile. However slow a client is, it holds one block. Thread-safe.
class FileSender {
 public:
  explicit FileSender(const Replica& replica);

  absl::Status Send(const v1::ReadFileRequest& request, Exchange& exchange);
  absl::StatusOr<OpenedFile> Open(const Digest& digest, const Caller& caller);

 private:
  // If a caller of that role may read it.
  absl::StatusOr<std::shared_ptr<const FileEntry>> Find(const Digest& digest, Role role);
  absl::Status CheckAccess(const FileEntry& file, Role role);
  // Sends from `offset` to the end of its block, at most `size` bytes, and returns how many.
  absl::StatusOr<uint64_t> SendPiece(const FileEntry& file, uint64_t offset, uint64_t size,
                                     bool allow_zstd, Exchange& exchange);

  const Replica replica_;
  HotCache<bool> published_;
  // Encoded Chunks; an empty one where compression does not pay.
  Lru<SharedBytes> compressed_;
};

}  // namespace kiln
