#include "compiler/import/tflite/tflite_importer.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/tflite/constants.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/unsupported.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace tflite {
namespace {

using RuleTable = std::map<std::string, OperatorRule>;

RuleTable JoinRules() {
  RuleTable table;
  for (const auto section : {DenseRules(), ElementwiseRules(), ImageRules(), IndexingRules(),
                             RecurrentRules(), ReductionRules(), ShapeRules()}) {
    for (const OperatorRule& rule : section) table.emplace(rule.name, rule);
  }
  return table;
}

const RuleTable& Rules() {
  static const RuleTable kTable = JoinRules();
  return kTable;
}

// FlatBuffers reads numbers in place. Returns `file`, or a copy in `storage` if that is misaligned.
std::string_view Aligned(std::string_view file, std::vector<char>& storage) {
  if (reinterpret_cast<uintptr_t>(file.data()) % alignof(uint64_t) == 0) return file;
  storage.assign(file.begin(), file.end());
  return {storage.data(), storage.size()};
}

// What Kiln lacks to hold this tensor, if anything.
std::optional<std::string> UnsupportedStorage(const TensorInfo& tensor) {
  if (!DataTypeOf(tensor.type) || (IsPacked(tensor.type) && tensor.data.empty())) {
    return Name(tensor.type);
  }
  const fb::Quantization* quantization = tensor.table->quantization();
  if (quantization != nullptr && quantization->scheme() != 0)
    return "blockwise or custom quantisation";
  return std::nullopt;
}

absl::StatusOr<DataType> PortType(const TensorInfo& tensor) {
  if (const std::optional<std::string> lacking = UnsupportedStorage(tensor)) {
    return absl::UnimplementedError(absl::StrCat("tensor '", Printable(tensor.name), "' holds ",
                                                 *lacking,
                                                 ", which is not supported in an input or output"));
  }
  return DataTypeOf(tensor.type).value_or(DataType::kFloat32);
}

absl::StatusOr<std::vector<ModelInput>> DeclaredInputs(const Model& model) {
  std::vector<ModelInput> inputs;
  for (const TensorId id : model.inputs) {
    const TensorInfo& tensor = model.tensors[id];
    KILN_RETURN_IF_ERROR(Annotate(CheckShape(tensor.shape, kMaxModelRank),
                                  absl::StrCat("input '", Printable(tensor.name), "'")));
    KILN_ASSIGN_OR_RETURN(const DataType type, PortType(tensor));
    Shape shape = tensor.shape;
    const auto* signature = tensor.table->shape_signature();
    for (size_t i = 0;
         signature != nullptr && i < std::min<size_t>(signature->size(), shape.size()); ++i) {
      if (signature->Get(i) < 0) shape[i] = -1;
    }
    inputs.push_back({std::string(tensor.name), type, std::move(shape)});
  }
  return inputs;
}

absl::StatusOr<std::vector<TensorId>> ChooseOutputs(const Model& model,
                                                    const std::vector<std::string>& names) {
  if (names.empty() && model.outputs.empty()) {
    return absl::InvalidArgumentError("the model has no outputs");
  }
  if (names.empty()) return model.outputs;
  std::vector<TensorId> outputs;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(model.tensors, name, &TensorInfo::name);
    if (found == model.tensors.end()) {
      return absl::InvalidArgumentError(absl::StrCat("the model has no tensor named '", name, "'"));
    }
    outputs.push_back(static_cast<TensorId>(found - model.tensors.begin()));
  }
  return outputs;
}

// The positions of the operators that compute `outputs`, or may update a variable that those read.
std::vector<size_t> OperatorsBehind(const Model& model, const std::vector<TensorId>& outputs) {
  std::vector<bool> needed(model.tensors.size());
  for (const TensorId id : outputs) needed[id] = true;
  const auto is_needed = [&](TensorId id) { return id != kOmitted && needed[id]; };
  const auto is_needed_variable = [&](TensorId id) {
    return is_needed(id) && model.tensors[id].table->is_variable();
  };
  std::vector<size_t> positions;
  for (size_t i = model.operators.size(); i-- > 0;) {
    const OperatorInfo& op = model.operators[i];
    if (std::ranges::none_of(op.outputs, is_needed) &&
        std::ranges::none_of(op.inputs, is_needed_variable)) {
      continue;
    }
    positions.push_back(i);
    for (const TensorId id : op.inputs) {
      if (id != kOmitted) needed[id] = true;
    }
  }
  std::ranges::reverse(positions);
  return positions;
}

std::vector<size_t> AllOperators(const Model& model) {
  std::vector<size_t> positions(model.operators.size());
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

// "12 (boxes)": a node's position and its first output, by which --outputs knows it.
std::string NodeLabel(const Model& model, size_t position) {
  const std::vector<TensorId>& outputs = model.operators[position].outputs;
  if (outputs.empty() || model.tensors[outputs[0]].name.empty()) return absl::StrCat(position);
  return absl::StrCat(position, " (", Printable(model.tensors[outputs[0]].name), ")");
}

// The operator's name, and what else Kiln lacks to run it. Unset if it lacks nothing.
std::optional<std::string> Obstacle(const Model& model, const OperatorInfo& op) {
  if (!Rules().contains(op.name)) return op.name;
  for (const std::vector<TensorId>* ids : {&op.inputs, &op.outputs}) {
    for (const TensorId id : *ids) {
      if (id == kOmitted) continue;
      if (const std::optional<std::string> lacking = UnsupportedStorage(model.tensors[id])) {
        return absl::StrCat(op.name, " on ", *lacking);
      }
    }
  }
  return std::nullopt;
}

absl::Status CheckSupported(const Model& model, const std::vector<size_t>& positions) {
  UnsupportedOperators unsupported;
  for (const size_t position : positions) {
    if (const std::optional<std::string> obstacle = Obstacle(model, model.operators[position])) {
      unsupported.Add(*obstacle, NodeLabel(model, position));
    }
  }
  return unsupported.ToStatus();
}

// Whether some quantised input of the operator has other steps than its output.
bool Rescales(const Model& model, const OperatorInfo& op, TensorId output) {
  return std::ranges::any_of(op.inputs, [&](TensorId id) {
    return id != kOmitted && model.tensors[id].quantization &&
           model.tensors[id].quantization != model.tensors[output].quantization;
  });
}

void LowerOperator(const Model& model, size_t position, TensorValues& values, GraphBuilder& b) {
  const OperatorInfo& info = model.operators[position];
  const OperatorRule& rule = Rules().at(info.name);
  b.SetOrigin(absl::StrCat(info.name, " node ", NodeLabel(model, position)));
  if (info.outputs.empty()) {
    b.Fail("it has no output");
    return;
  }
  const Outputs results = rule.lower(b, Operator(model, info, values, b));
  if (results.size() != info.outputs.size()) {
    b.Fail(absl::StrCat("it has ", info.outputs.size(), " outputs, not ", results.size()));
  }
  const bool exact = rule.results == Results::kMoved && !Rescales(model, info, info.outputs[0]);
  for (size_t i = 0; i < results.size() && b.ok(); ++i) {
    if (exact) {
      values.Set(info.outputs[i], results[i]);
    } else {
      values.SetComputed(info.outputs[i], results[i]);
    }
  }
}

absl::Status AddInputs(const Model& model, const ImportOptions& options, TensorValues& values,
                       GraphBuilder& b) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, DeclaredInputs(model));
  std::vector<Shape> defaults;
  for (const TensorId id : model.inputs) defaults.push_back(model.tensors[id].shape);
  KILN_ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                        BindInputShapes(inputs, options.input_shapes, defaults));
  for (size_t i = 0; i < inputs.size(); ++i) {
    b.SetOrigin(absl::StrCat("input '", Printable(inputs[i].name), "'"));
    values.Set(model.inputs[i], b.Input(inputs[i].name, inputs[i].type, shapes[i]));
  }
  return b.status();
}

absl::StatusOr<Graph> Import(std::string_view file, const ImportOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Model model, ReadModel(file));
  KILN_ASSIGN_OR_RETURN(const std::vector<TensorId> outputs, ChooseOutputs(model, options.outputs));
  const std::vector<size_t> positions =
      options.outputs.empty() ? AllOperators(model) : OperatorsBehind(model, outputs);
  KILN_RETURN_IF_ERROR(CheckSupported(model, positions));

  GraphBuilder b;
  TensorValues values(model, file.size(), b);
  KILN_RETURN_IF_ERROR(AddInputs(model, options, values, b));
  for (const size_t position : positions) {
    LowerOperator(model, position, values, b);
    KILN_RETURN_IF_ERROR(b.status());
  }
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

std::vector<std::string> SupportedTfliteOperators() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : tflite::Rules()) names.push_back(name);
  return names;
}

}  // namespace kiln
