#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Valid models of one operator each, found by trying every supported operator with typical operands
// and options. It is an error if that finds no model for some operator.
absl::StatusOr<std::vector<std::string>> MakeTfliteSeeds();

}  // namespace kiln
