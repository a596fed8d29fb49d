#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"

namespace kiln::onnx {

// See kiln::InlineExternalData.
absl::StatusOr<std::optional<ByteSource>> InlineExternalData(const SharedBytes& model,
                                                             const SiblingReader& read);

}  // namespace kiln::onnx
