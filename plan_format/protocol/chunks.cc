#include "plan_format/protocol/chunks.h"

#include <zstd.h>

#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int kZstdLevel = 1;

absl::StatusOr<std::string> Decompress(const std::string& frame) {
  // The codes for a damaged frame and for an unstated size are huge too.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size <= kChunkBytes) {
    std::string bytes(size, '\0');
    if (ZSTD_decompress(bytes.data(), size, frame.data(), frame.size()) == size) return bytes;
  }
  return absl::DataLossError("a compressed piece of the download is damaged");
}

}  // namespace

v1::Chunk PackChunk(std::string_view bytes, bool allow_zstd) {
  v1::Chunk chunk;
  if (allow_zstd) {
    // Compression fails if it does not save a sixteenth.
    std::string& frame = *chunk.mutable_zstd();
    frame.resize(bytes.size() - bytes.size() / 16);
    const size_t size =
        ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), kZstdLevel);
    if (!ZSTD_isError(size)) {
      frame.resize(size);
      return chunk;
    }
  }
  chunk.set_plain(bytes.data(), bytes.size());
  return chunk;
}

absl::Status AppendChunk(const v1::Chunk& chunk, std::string& file) {
  if (chunk.has_zstd()) {
    KILN_ASSIGN_OR_RETURN(const std::string bytes, Decompress(chunk.zstd()));
    file += bytes;
  } else {
    file += chunk.plain();
  }
  if (file.size() > kMaxFileBytes) return absl::DataLossError("the download exceeds 10 GiB");
  return absl::OkStatus();
}

}  // namespace kiln
