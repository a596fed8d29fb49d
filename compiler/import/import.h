#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/options.h"

// Reads .tflite and .onnx files, told apart by their contents.
namespace kiln {

// Unsupported operators are one Unimplemented error that lists them all with their nodes, one
// operator per line. A damaged or foreign file is InvalidArgument.
absl::StatusOr<Graph> ImportModel(std::string_view model, const ImportOptions& options);

struct ModelInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;
};

// What the file declares, without importing its operators.
absl::StatusOr<std::vector<ModelInput>> ListModelInputs(std::string_view model);

// Returns the contents of a file named relative to the model's folder, which it never leaves.
using SiblingReader = std::function<absl::StatusOr<std::string>(const std::string& relative_path)>;

// The model as one self-contained file, with an ONNX model's external data moved inside. Any other
// model comes back as it is.
absl::StatusOr<std::string> InlineExternalData(std::string model, const SiblingReader& read);

}  // namespace kiln
