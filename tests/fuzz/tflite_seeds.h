#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace kiln {

// Valid models of one operator each, found by trying every supported operator with typical operands
// and options, and one with all the control operators. It is an error if some operator has no
// model.
absl::StatusOr<std::vector<std::string>> MakeTfliteSeeds();

}  // namespace kiln
