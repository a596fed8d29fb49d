#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/model_file.h"
#include "compiler/options.h"

// Reads .tflite and .onnx files, told apart by their contents.
namespace kiln {

// One error names every cause of a refusal: see Refusal. A damaged or foreign file is
// InvalidArgument.
// The graph's weights are views of the model's bytes.
absl::StatusOr<Graph> ImportModel(const SharedBytes& model, const ImportOptions& options);
// The same from a copy of them.
absl::StatusOr<Graph> ImportModel(std::string_view model, const ImportOptions& options);

// The entry points, of which the first is the one that runs unless another is named. A model
// without signatures has that one alone, without a name. A file that is not TFLite is not read.
absl::StatusOr<std::vector<ModelSignature>> ListSignatures(std::string_view model);

// What a request asks of one entry point.
struct EntryPointRequest {
  ModelSignature signature;
  // Without `inference.signatures`.
  CompileOptions options;
  // Whether the request fails with it. Any other is only refused, and the rest still run.
  bool is_required = false;
  // Not OK if it is refused without being imported.
  absl::Status status;
  // See EntryPoint.
  std::optional<uint32_t> bucket_of;
};

// One for each of ListSignatures, or of ListLanguageEntryPoints.
absl::StatusOr<std::vector<EntryPointRequest>> ListEntryPointRequests(
    std::string_view model, const CompileOptions& options);

absl::StatusOr<Graph> ImportEntryPoint(const SharedBytes& model, const EntryPointRequest& request);

// What the file declares of its first entry point, without importing its operators.
absl::StatusOr<std::vector<ModelInput>> ListModelInputs(std::string_view model);
// The same of its outputs, without those of a dtype that Kiln lacks.
absl::StatusOr<std::vector<ModelInput>> ListModelOutputs(std::string_view model);

// The model as one self-contained file, with an ONNX model's external data moved inside. Unset for
// any other model. One that would pass the limit on its size is refused before its data is read.
absl::StatusOr<std::optional<ByteSource>> InlineExternalData(const SharedBytes& model,
                                                             const SiblingReader& read);

}  // namespace kiln
