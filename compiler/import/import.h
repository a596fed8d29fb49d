#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/model_file.h"
#include "compiler/options.h"

// Reads .tflite and .onnx files, told apart by their contents.
namespace kiln {

// Unsupported operators are one Unimplemented error that lists them all with their nodes, one
// operator per line. A damaged or foreign file is InvalidArgument.
absl::StatusOr<Graph> ImportModel(std::string_view model, const ImportOptions& options);

// What the file declares, without importing its operators.
absl::StatusOr<std::vector<ModelInput>> ListModelInputs(std::string_view model);
// The same of its outputs, without those of a dtype that Kiln lacks.
absl::StatusOr<std::vector<ModelInput>> ListModelOutputs(std::string_view model);

// The model as one self-contained file, with an ONNX model's external data moved inside. Any other
// model comes back as it is.
absl::StatusOr<std::string> InlineExternalData(std::string model, const SiblingReader& read);

}  // namespace kiln
