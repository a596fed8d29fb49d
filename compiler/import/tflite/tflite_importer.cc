#include "compiler/import/tflite/tflite_importer.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/limits.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/tflite/language_ports.h"
#include "compiler/import/tflite/lowering.h"
#include "compiler/import/tflite/metadata.h"
#include "compiler/import/tflite/model.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/tflite/selection.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace tflite {
namespace {

// FlatBuffers reads numbers in place. Returns `file`, or a copy if that is misaligned.
SharedBytes Aligned(const SharedBytes& file) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(file.view().data()) % alignof(uint64_t) == 0;
  return is_aligned ? file : SharedBytes(std::string(file.view()));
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

absl::StatusOr<std::vector<ModelInput>> DeclaredInputs(const Model& model, const Subgraph& graph) {
  std::vector<ModelInput> inputs;
  for (const TensorId id : graph.inputs) {
    const TensorInfo& tensor = model.tensors[id];
    KILN_RETURN_IF_ERROR(Annotate(CheckShape(tensor.shape, kMaxModelRank),
                                  absl::StrCat("input '", Printable(tensor.name), "'")));
    KILN_ASSIGN_OR_RETURN(const DataType type, PortType(tensor));
    inputs.push_back({std::string(tensor.name), type, DeclaredShape(tensor)});
  }
  return inputs;
}

// Without those of a dtype that Kiln lacks.
std::vector<ModelInput> DeclaredPorts(const Model& model, const std::vector<TensorId>& ids) {
  std::vector<ModelInput> ports;
  for (const TensorId id : ids) {
    const TensorInfo& tensor = model.tensors[id];
    if (const absl::StatusOr<DataType> type = PortType(tensor); type.ok()) {
      ports.push_back({std::string(tensor.name), *type, DeclaredShape(tensor)});
    }
  }
  return ports;
}

ModelSignature DescribeEntryPoint(const Model& model, const EntryPoint& entry) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const auto aliases = [&](const std::vector<TensorId>& ids, const auto* names) {
    std::multimap<int64_t, std::string_view> by_tensor;
    for (uint32_t i = 0; names != nullptr && i < names->size(); ++i) {
      by_tensor.emplace(int64_t{model.FirstTensor(entry.subgraph)} + names->Get(i)->tensor(),
                        Bytes(names->Get(i)->name()));
    }
    std::vector<std::string> found(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto name = by_tensor.lower_bound(ids[i]);
      if (name != by_tensor.end() && name->first == ids[i])
        found[i] = by_tensor.extract(name).mapped();
    }
    return found;
  };
  const fb::Signature* table = entry.signature;
  return {std::string(entry.name), DeclaredPorts(model, graph.inputs),
          DeclaredPorts(model, graph.outputs),
          aliases(graph.inputs, table == nullptr ? nullptr : table->inputs()),
          aliases(graph.outputs, table == nullptr ? nullptr : table->outputs())};
}

absl::StatusOr<const EntryPoint*> EntryPointNamed(const Model& model,
                                                  const std::string& signature) {
  std::vector<std::string> names;
  for (const EntryPoint& entry : model.entry_points) names.emplace_back(entry.name);
  KILN_ASSIGN_OR_RETURN(const size_t index, FindEntryPoint(names, signature));
  return &model.entry_points[index];
}

absl::StatusOr<std::vector<TensorId>> ChooseOutputs(const Model& model, int subgraph,
                                                    const std::vector<std::string>& names) {
  const Subgraph& graph = model.subgraphs[subgraph];
  // One signature of several may be there only to assign variables.
  if (names.empty() && graph.outputs.empty() && !model.shares_state()) {
    return absl::InvalidArgumentError("the model has no outputs");
  }
  if (names.empty()) return graph.outputs;
  const std::span tensors =
      std::span(model.tensors).first(graph.tensors_end).subspan(model.FirstTensor(subgraph));
  std::vector<TensorId> outputs;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
    if (found == tensors.end()) {
      return absl::InvalidArgumentError(absl::StrCat("the model has no tensor named '", name, "'"));
    }
    outputs.push_back(static_cast<TensorId>(&*found - model.tensors.data()));
  }
  return outputs;
}

absl::Status AddInputs(const Model& model, const Subgraph& graph, const ImportOptions& options,
                       TensorValues& values, GraphBuilder& b) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, DeclaredInputs(model, graph));
  std::vector<Shape> defaults;
  for (const TensorId id : graph.inputs) defaults.push_back(model.tensors[id].shape);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].shape.empty() && !defaults[i].empty() && inputs[i].shape[0] < 0)
      defaults[i][0] = 1;
  }
  KILN_ASSIGN_OR_RETURN(const BoundShapes bound,
                        BindInputShapes(inputs, options.input_shapes, defaults));
  const std::vector<NodeId> nodes = AddGraphInputs(b, inputs, bound.shapes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    b.SetOrigin(absl::StrCat("input '", Printable(inputs[i].name), "'"));
    values.Set(graph.inputs[i], nodes[i]);
  }
  return b.status();
}

absl::StatusOr<Graph> ImportLanguageStep(const SharedBytes& file, const Model& model,
                                         const EntryPoint& entry, const LanguageStep& step) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  KILN_RETURN_IF_ERROR(DeclaredInputs(model, graph).status());
  const std::vector<Position> positions = AllOperators(model, entry.subgraph);
  Refusal refusal;
  NoteUnsupported(model, positions, refusal);
  GraphBuilder b(file);
  TensorValues values(model, b);
  const ModelSignature signature = DescribeEntryPoint(model, entry);
  LanguagePorts ports(b, signature, step);
  for (size_t i = 0; i < graph.inputs.size(); ++i) values.Set(graph.inputs[i], ports.inputs()[i]);
  refusal.Add(b.status());
  if (b.ok()) Lowering(model, entry.subgraph, values, b).Lower(positions, refusal);
  KILN_RETURN_IF_ERROR(refusal.ToStatus());
  std::vector<NodeId> outputs;
  for (const TensorId id : graph.outputs) outputs.push_back(values.Get(id));
  ports.Finish(outputs);
  return std::move(b).Finish();
}

absl::StatusOr<Graph> Import(const SharedBytes& file, const ImportOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Model model, ReadModel(file.view()));
  KILN_ASSIGN_OR_RETURN(const EntryPoint* entry, EntryPointNamed(model, options.signature));
  if (options.step) return ImportLanguageStep(file, model, *entry, *options.step);
  const int subgraph = entry->subgraph;
  KILN_ASSIGN_OR_RETURN(const std::vector<TensorId> outputs,
                        ChooseOutputs(model, subgraph, options.outputs));
  const std::vector<Position> positions = options.outputs.empty()
                                              ? AllOperators(model, subgraph)
                                              : OperatorsBehind(model, subgraph, outputs);
  Refusal refusal;
  NoteUnsupported(model, positions, refusal);
  for (const TensorId id : outputs) refusal.Add(PortType(model.tensors[id]).status());

  GraphBuilder b(file);
  TensorValues values(model, b);
  const absl::Status inputs = AddInputs(model, model.subgraphs[subgraph], options, values, b);
  refusal.Add(inputs);
  if (inputs.ok()) Lowering(model, subgraph, values, b).Lower(positions, refusal);
  KILN_RETURN_IF_ERROR(refusal.ToStatus());
  for (const TensorId id : outputs) {
    const TensorInfo& tensor = model.tensors[id];
    KILN_ASSIGN_OR_RETURN(const DataType type, PortType(tensor));
    b.SetOrigin(absl::StrCat("output '", Printable(tensor.name), "'"));
    b.Output(std::string(tensor.name), type, values.GetStored(id));
  }
  for (const bool is_input : {true, false}) {
    const std::vector<TensorId>& ids = is_input ? model.subgraphs[subgraph].inputs : outputs;
    for (size_t i = 0; i < ids.size() && b.ok(); ++i) {
      b.SetMeaning(is_input, i, MeaningOf(file.view(), model, subgraph, is_input, ids[i]));
    }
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
  return ImportTflite(SharedBytes(std::string(file)), options);
}

absl::StatusOr<Graph> ImportTflite(const SharedBytes& file, const ImportOptions& options) {
  return tflite::Import(tflite::Aligned(file), options);
}

absl::StatusOr<std::vector<ModelInput>> ListTfliteInputs(std::string_view file) {
  const SharedBytes aligned = tflite::Aligned({nullptr, file});
  KILN_ASSIGN_OR_RETURN(const tflite::Model model, tflite::ReadModel(aligned.view()));
  return tflite::DeclaredInputs(model, model.subgraphs[0]);
}

absl::StatusOr<std::vector<ModelInput>> ListTfliteOutputs(std::string_view file) {
  const SharedBytes aligned = tflite::Aligned({nullptr, file});
  KILN_ASSIGN_OR_RETURN(const tflite::Model model, tflite::ReadModel(aligned.view()));
  return tflite::DeclaredPorts(model, model.subgraphs[0].outputs);
}

absl::StatusOr<std::vector<ModelSignature>> ListTfliteSignatures(std::string_view file) {
  const SharedBytes aligned = tflite::Aligned({nullptr, file});
  KILN_ASSIGN_OR_RETURN(const tflite::Model model, tflite::ReadModel(aligned.view()));
  std::vector<ModelSignature> signatures;
  for (const tflite::EntryPoint& entry : model.entry_points) {
    signatures.push_back(signatures.size() < kMostSignatures
                             ? tflite::DescribeEntryPoint(model, entry)
                             : ModelSignature{std::string(entry.name)});
  }
  return signatures;
}

std::vector<std::string> SupportedTfliteOperators() {
  std::vector<std::string> names;
  for (const auto& [name, rule] : tflite::Rules()) names.push_back(name);
  return names;
}

}  // namespace kiln
