#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/model_file.h"
#include "compiler/options.h"

// The ONNX side of compiler/import/import.h, whose contracts hold here.
namespace kiln {

// Whether the bytes start as an ONNX model does. A truncated model still counts.
bool LooksLikeOnnx(std::string_view model);

absl::StatusOr<Graph> ImportOnnx(const SharedBytes& model, const ImportOptions& options);
absl::StatusOr<Graph> ImportOnnx(std::string_view model, const ImportOptions& options);

// Without the inputs that have an initializer, which are constants.
absl::StatusOr<std::vector<ModelInput>> ListOnnxInputs(std::string_view model);
absl::StatusOr<std::vector<ModelInput>> ListOnnxOutputs(std::string_view model);

// In alphabetical order.
std::vector<std::string> SupportedOnnxOperators();

}  // namespace kiln
