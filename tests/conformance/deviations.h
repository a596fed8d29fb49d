#pragma once

#include <filesystem>

namespace kiln::conformance {

// Why Kiln is known to give another answer than the case in `folder` expects, or null.
const char* FindDeviation(const std::filesystem::path& folder);

}  // namespace kiln::conformance
