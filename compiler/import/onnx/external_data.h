#pragma once

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"
#include "compiler/import/onnx/onnx.pb.h"

namespace kiln::onnx {

// Moves every tensor that is stored in another file into `model`, and returns whether there was
// any. A model that would pass the limit on its size is refused before anything is read.
absl::StatusOr<bool> LoadExternalData(ModelProto& model, const SiblingReader& read);

}  // namespace kiln::onnx
