#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// "500MB", "1.5GiB" or a number of bytes. CLI11's parser refuses fractions and wraps negatives
// round.
absl::StatusOr<uint64_t> ParseByteSize(const std::string& text);

}  // namespace kiln
