#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// The contents of a file, with an ONNX model's external data read from beside it and moved inside.
// That data must be in regular files inside the model's folder, or for a model in a Hugging Face
// cache among the files of its repository. What is too large is refused before it is read. A
// regular file is mapped. What has to be put together is spooled to the temporary folder.
absl::StatusOr<SharedBytes> ReadModelFile(const std::filesystem::path& path);

}  // namespace kiln
