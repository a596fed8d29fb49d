#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// The contents of a file, with an ONNX model's external data read from beside it and moved inside.
absl::StatusOr<std::string> ReadModelFile(const std::filesystem::path& path);

}  // namespace kiln
