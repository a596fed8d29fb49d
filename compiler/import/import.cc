#include "compiler/import/import.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/language_plan.h"
#include "compiler/import/language_step.h"
#include "compiler/import/onnx/external_data.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "plan_format/plan/entry_points.h"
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
  return ImportModel(SharedBytes(std::string(model)), options);
}

absl::StatusOr<Graph> ImportModel(const SharedBytes& model, const ImportOptions& options) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (options.step && options.step->reads_only_logits()) return BuildReadout(*options.step);
  if (LooksLikeTflite(model.view())) return ImportTflite(model, options);
  if (!LooksLikeOnnx(model.view())) return Foreign(model.view());
  KILN_RETURN_IF_ERROR(FindEntryPoint(std::span<const std::string>(), options.signature).status());
  return ImportOnnx(model, options);
}

absl::StatusOr<std::vector<ModelSignature>> ListSignatures(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (LooksLikeTflite(model)) return ListTfliteSignatures(model);
  return std::vector<ModelSignature>(1);
}

absl::StatusOr<std::vector<EntryPointRequest>> ListEntryPointRequests(
    std::string_view model, const CompileOptions& options) {
  KILN_ASSIGN_OR_RETURN(std::vector<ModelSignature> signatures, ListSignatures(model));
  KILN_ASSIGN_OR_RETURN(const auto language, ListLanguageEntryPoints(model, options));
  if (!language.empty()) signatures.clear();
  for (const LanguageEntryPoint& entry : language) signatures.push_back({entry.name});
  std::vector<std::string> names(signatures.size());
  std::ranges::transform(signatures, names.begin(), &ModelSignature::name);
  InferenceOptions common = options.inference;
  std::vector<SignatureOptions> asked(signatures.size());
  asked[0] = {options.import.input_shapes, options.import.outputs,
              std::exchange(common.input_formats, {}), std::exchange(common.output_formats, {})};
  std::vector<bool> is_required(signatures.size());
  is_required[0] = common.signatures.empty() || asked[0] != SignatureOptions();
  for (auto& [name, own] : std::exchange(common.signatures, {})) {
    KILN_ASSIGN_OR_RETURN(const size_t index, FindEntryPoint(names, name));
    if (!language.empty() && (!own.input_shapes.empty() || !own.outputs.empty())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "signature '", name, "' is a language model's, and takes no shapes or outputs"));
    }
    if (asked[index] != SignatureOptions()) {
      return absl::InvalidArgumentError(
          absl::StrCat("signature '", name,
                       "' is the first, and is given options both with and without its name"));
    }
    asked[index] = std::move(own);
    is_required[index] = true;
  }
  std::vector<EntryPointRequest> requests;
  for (size_t i = 0; i < signatures.size(); ++i) {
    CompileOptions own = {{asked[i].input_shapes, asked[i].outputs, names[i]}, common};
    own.inference.input_formats = asked[i].input_formats;
    own.inference.output_formats = asked[i].output_formats;
    if (!language.empty()) {
      own.import = language[i].import;
      // Without a prefill, a conversation takes smaller steps.
      if (own.import.step->kind != LanguageStep::Kind::kPrefill) is_required[i] = true;
      if (own.import.step->reads_only_logits()) own.inference.precision = Precision::kF32;
    }
    requests.push_back({std::move(signatures[i]), std::move(own), is_required[i]});
    if (i < kMostSignatures) continue;
    requests.back().status = absl::ResourceExhaustedError(
        absl::StrCat("only the first ", kMostSignatures, " signatures of a model are compiled"));
  }
  return requests;
}

absl::StatusOr<Graph> ImportEntryPoint(const SharedBytes& model, const EntryPointRequest& request) {
  KILN_RETURN_IF_ERROR(request.status);
  return ImportModel(model, request.options.import);
}

absl::StatusOr<std::vector<ModelInput>> ListModelInputs(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (!LooksLikeTflite(model) && !LooksLikeOnnx(model)) return Foreign(model);
  auto inputs = LooksLikeTflite(model) ? ListTfliteInputs(model) : ListOnnxInputs(model);
  // A caller stops here, so this refusal has to name the other causes too.
  if (absl::IsUnimplemented(inputs.status())) {
    KILN_RETURN_IF_ERROR(ImportModel(SharedBytes(nullptr, model), {}).status());
  }
  return inputs;
}

absl::StatusOr<std::vector<ModelInput>> ListModelOutputs(std::string_view model) {
  KILN_RETURN_IF_ERROR(CheckModelBytes(model.size()));
  if (LooksLikeTflite(model)) return ListTfliteOutputs(model);
  if (LooksLikeOnnx(model)) return ListOnnxOutputs(model);
  return Foreign(model);
}

absl::StatusOr<std::optional<ByteSource>> InlineExternalData(const SharedBytes& model,
                                                             const SiblingReader& read) {
  if (LooksLikeTflite(model.view()) || !LooksLikeOnnx(model.view())) return std::nullopt;
  return onnx::InlineExternalData(model, read);
}

}  // namespace kiln
