#include "server/storage/blob_key.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "plan_format/protocol/signing.h"

namespace kiln {
namespace {

constexpr char kSegmentMark[] = "segment";

}  // namespace

std::optional<BlobKey> BlobKey::Parse(const std::string& key) {
  const std::vector<std::string> parts = absl::StrSplit(key, '.');
  const absl::StatusOr<Digest> digest = Digest::FromHex(parts[0]);
  int64_t written = 0;
  if (parts.size() < 4 || !digest.ok() || !absl::SimpleAtoi(parts[2], &written))
    return std::nullopt;
  absl::string_view store_id = parts[1];
  const bool is_segment = absl::ConsumeSuffix(&store_id, kSegmentMark);
  return BlobKey{*digest, std::string(store_id), absl::FromUnixSeconds(written), is_segment};
}

std::string BlobKey::NewText() const {
  return absl::StrCat(digest.Hex(), ".", store_id, is_segment ? kSegmentMark : "", ".",
                      absl::ToUnixSeconds(written), ".", RandomHex(6));
}

}  // namespace kiln
