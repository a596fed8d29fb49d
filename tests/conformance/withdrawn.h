#pragma once

#include <filesystem>

namespace kiln::conformance {

// Whether ONNX has since replaced the case's expected values. Such a case is run as it is written,
// with its scales or shape as run-time inputs, and so is refused. Its replacement must pass.
bool WasWithdrawn(const std::filesystem::path& folder);

}  // namespace kiln::conformance
