#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "plan_format/support/digest.h"

namespace kiln {

// What a blob's key says.
struct BlobKey {
  // Nothing for a key that no FileStore has made.
  static std::optional<BlobKey> Parse(const std::string& key);
  // A key that has never been used.
  std::string NewText() const;

  Digest digest;
  std::string store_id;
  absl::Time written;
  // Whether it is a segment that plans share. A server that knows nothing of those takes it for
  // another store's blob, and leaves it alone.
  bool is_segment = false;
};

}  // namespace kiln
