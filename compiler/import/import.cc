#include "compiler/import/import.h"

#include <utility>

#include "compiler/graph/limits.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Names the files that people most often pass in place of a model.
absl::Status Foreign(std::string_view model) {
  std::string message = "the file is not a .tflite or .onnx model";
  if (model.empty()) message += ": it is empty";
  if (model.starts_with("version https://git-lfs")) message += ": it is a Git LFS pointer to one";
  // MediaPipe's bundles have two bytes in front.
  if (model.substr(0, 6).find("PK\x03\x04") != std::string_view::npos) {
    message += ": it is a zip archive, such as a .task bundle or a PyTorch checkpoint";
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace

absl::StatusOr<Graph> ImportModel(std::string_view model, const ImportOptions& options) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (LooksLikeTflite(model)) return ImportTflite(model, options);
  if (LooksLikeOnnx(model)) return ImportOnnx(model, options);
  return Foreign(model);
}

absl::StatusOr<std::vector<ModelInput>> ListModelInputs(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (LooksLikeTflite(model)) return ListTfliteInputs(model);
  if (LooksLikeOnnx(model)) return ListOnnxInputs(model);
  return Foreign(model);
}

absl::StatusOr<std::vector<ModelInput>> ListModelOutputs(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (LooksLikeTflite(model)) return ListTfliteOutputs(model);
  if (LooksLikeOnnx(model)) return ListOnnxOutputs(model);
  return Foreign(model);
}

absl::StatusOr<std::string> InlineExternalData(std::string model, const SiblingReader& read) {
  if (LooksLikeTflite(model) || !LooksLikeOnnx(model)) return model;
  return InlineOnnxExternalData(std::move(model), read);
}

}  // namespace kiln
