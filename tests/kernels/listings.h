#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// The kernels and launches of each fixed graph, for each of several devices and precisions, as text
// that suits `diff`. By a name that suits a file.
absl::StatusOr<std::map<std::string, std::string>> ListKernels();

}  // namespace kiln
