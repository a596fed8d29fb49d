#include "compiler/import/tflite/tflite_importer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/tflite/lowering.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/tflite/selection.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace tflite {
namespace {

// FlatBuffers reads numbers in place. Returns `file`, or a copy in `storage` if that is misaligned.
std::string_view Aligned(std::string_view file, std::vector<char>& storage) {
  if (reinterpret_cast<uintptr_t>(file.data()) % alignof(uint64_t) == 0) return file;
  storage.assign(file.begin(), file.end());
  return {storage.data(), storage.size()};
}

absl::StatusOr<DataType> PortType(const TensorInfo& tensor) {
  std::optional<std::string> lacking = UnsupportedStorage(tensor);
  if (tensor.type == fb::TensorType::RESOURCE) lacking = Name(tensor.type);
  if (lacking) {
    return absl::UnimplementedError(absl::StrCat("tensor '", Printable(tensor.name), "' holds ",
                                                 *lacking,
                                                 ", which is not supported in an input or output"));
  }
  return DataTypeOf(tensor.type).value_or(DataType::kFloat32);
}

Shape DeclaredShape(const TensorInfo& tensor) {
  Shape shape = tensor.shape;
  const auto* signature = tensor.table->shape_signature();
  for (size_t i = 0; signature != nullptr && i < std::min<size_t>(signature->size(), shape.size());
       ++i) {
    if (signature->Get(i) < 0) shape[i] = -1;
  }
  return shape;
}

absl::StatusOr<std::vector<ModelInput>> DeclaredInputs(const Model& model) {
  std::vector<ModelInput> inputs;
  for (const TensorId id : model.main().inputs) {
    const TensorInfo& tensor = model.tensors[id];
    KILN_RETURN_IF_ERROR(Annotate(CheckShape(tensor.shape, kMaxModelRank),
                                  absl::StrCat("input '", Printable(tensor.name), "'")));
    KILN_ASSIGN_OR_RETURN(const DataType type, PortType(tensor));
    inputs.push_back({std::string(tensor.name), type, DeclaredShape(tensor)});
  }
  return inputs;
}

absl::StatusOr<std::vector<TensorId>> ChooseOutputs(const Model& model,
                                                    const std::vector<std::string>& names) {
  if (names.empty() && model.main().outputs.empty()) {
    return absl::InvalidArgumentError("the model has no outputs");
  }
  if (names.empty()) return model.main().outputs;
  const std::span tensors(model.tensors.data(), model.main().tensors_end);
  std::vector<TensorId> outputs;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
    if (found == tensors.end()) {
      return absl::InvalidArgumentError(absl::StrCat("the model has no tensor named '", name, "'"));
    }
    outputs.push_back(static_cast<TensorId>(found - tensors.begin()));
  }
  return outputs;
}

absl::Status AddInputs(const Model& model, const ImportOptions& options, TensorValues& values,
                       GraphBuilder& b) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, DeclaredInputs(model));
  std::vector<Shape> defaults;
  for (const TensorId id : model.main().inputs) defaults.push_back(model.tensors[id].shape);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].shape.empty() && !defaults[i].empty() && inputs[i].shape[0] < 0)
      defaults[i][0] = 1;
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                        BindInputShapes(inputs, options.input_shapes, defaults));
  for (size_t i = 0; i < inputs.size(); ++i) {
    b.SetOrigin(absl::StrCat("input '", Printable(inputs[i].name), "'"));
    values.Set(model.main().inputs[i], b.Input(inputs[i].name, inputs[i].type, shapes[i]));
  }
  return b.status();
}

absl::StatusOr<Graph> Import(std::string_view file, const ImportOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Model model, ReadModel(file));
  KILN_ASSIGN_OR_RETURN(const std::vector<TensorId> outputs, ChooseOutputs(model, options.outputs));
  const std::vector<Position> positions =
      options.outputs.empty() ? AllOperators(model, 0) : OperatorsBehind(model, outputs);
  KILN_RETURN_IF_ERROR(CheckSupported(model, positions));

  GraphBuilder b;
  TensorValues values(model, file.size(), b);
  KILN_RETURN_IF_ERROR(AddInputs(model, options, values, b));
  Lowering(model, values, b).Lower(positions);
  KILN_RETURN_IF_ERROR(b.status());
  for (const TensorId id : outputs) {
    const TensorInfo& tensor = model.tensors[id];
    KILN_ASSIGN_OR_RETURN(const DataType type, PortType(tensor));
    b.SetOrigin(absl::StrCat("output '", Printable(tensor.name), "'"));
    b.Output(std::string(tensor.name), type, values.GetStored(id));
  }
  return std::move(b).Finish();
}

}  // namespace
}  // namespace tflite

bool LooksLikeTflite(std::string_view file) {
  constexpr size_t kOffset = sizeof(flatbuffers::uoffset_t);
  return file.size() > kOffset && file.substr(kOffset).starts_with(tflite::fb::ModelIdentifier());
}

absl::StatusOr<Graph> ImportTflite(std::string_view file, const ImportOptions& options) {
  std::vector<char> storage;
  return tflite::Import(tflite::Aligned(file, storage), options);
}

absl::StatusOr<std::vector<ModelInput>> ListTfliteInputs(std::string_view file) {
  std::vector<char> storage;
  KILN_ASSIGN_OR_RETURN(const tflite::Model model,
                        tflite::ReadModel(tflite::Aligned(file, storage)));
  return tflite::DeclaredInputs(model);
}

absl::StatusOr<std::vector<ModelInput>> ListTfliteOutputs(std::string_view file) {
  std::vector<char> storage;
  KILN_ASSIGN_OR_RETURN(const tflite::Model model,
                        tflite::ReadModel(tflite::Aligned(file, storage)));
  std::vector<ModelInput> outputs;
  for (const tflite::TensorId id : model.main().outputs) {
    const tflite::TensorInfo& tensor = model.tensors[id];
    if (const absl::StatusOr<DataType> type = tflite::PortType(tensor); type.ok()) {
      outputs.push_back({std::string(tensor.name), *type, tflite::DeclaredShape(tensor)});
    }
  }
  return outputs;
}

std::vector<std::string> SupportedTfliteOperators() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : tflite::Rules()) names.push_back(name);
  return names;
}

}  // namespace kiln
