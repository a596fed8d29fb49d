#include "compiler/import/onnx/onnx_importer.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "absl/strings/str_cat.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/onnx/control.h"
#include "compiler/import/onnx/graph_lowering.h"
#include "compiler/import/onnx/language_ports.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/ports.h"
#include "compiler/import/onnx/tensors.h"
#include "compiler/import/onnx/wire_format.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

using onnx::GraphProto;
using onnx::ModelProto;
using onnx::ValueInfoProto;
using Declarations = std::vector<const ValueInfoProto*>;

absl::StatusOr<DataType> DeclaredType(const ValueInfoProto& port, const std::string& role) {
  const auto tensor = onnx::TensorTypeOf(port);
  const absl::StatusOr<DataType> type =
      tensor ? onnx::DecodeDataType(tensor->elem_type())
             : absl::UnimplementedError("a map, sparse or nested dtype is not supported");
  KILN_RETURN_IF_ERROR(Annotate(type.status(), role + " '" + port.name() + "'"));
  return *type;
}

Declarations FedInputs(const GraphProto& graph) {
  std::unordered_set<std::string_view> constants;
  for (const auto& tensor : graph.initializer()) constants.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) constants.insert(tensor.values().name());
  Declarations inputs;
  for (const ValueInfoProto& input : graph.input()) {
    if (!constants.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

// For a port of a dtype that Kiln lacks, that of a scalar.
onnx::TypeProto::TensorType FormOf(const ValueInfoProto& port) {
  return onnx::TensorTypeOf(port).value_or(onnx::TypeProto::TensorType());
}

auto DimensionsOf(const ValueInfoProto& port) { return FormOf(port).shape().dim(); }

// A dtype that Kiln lacks is given as float32.
std::vector<ModelInput> Describe(const Declarations& declarations) {
  std::vector<ModelInput> inputs;
  for (const ValueInfoProto* declared : declarations) {
    const DataType type = DeclaredType(*declared, "input").value_or(DataType::kFloat32);
    Shape shape;
    for (const auto& dimension : DimensionsOf(*declared)) {
      shape.push_back(dimension.has_dim_value() ? std::max<int64_t>(dimension.dim_value(), -1)
                                                : -1);
    }
    inputs.push_back({declared->name(), type, std::move(shape)});
  }
  return inputs;
}

// Dimensions of one name are equal, so the shape requested for one input says something about the
// others. An input that is declared without a shape takes any.
void ApplyRequestedShapes(const Declarations& declarations,
                          const std::map<std::string, Shape>& requested,
                          std::vector<ModelInput>& inputs) {
  std::map<std::string, int64_t> named_extents;
  std::vector<size_t> unrequested;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto given = requested.find(inputs[i].name);
    if (given == requested.end()) given = requested.find(std::to_string(i));
    if (given == requested.end()) {
      unrequested.push_back(i);
      continue;
    }
    if (!FormOf(*declarations[i]).has_shape()) inputs[i].shape = given->second;
    const auto dimensions = DimensionsOf(*declarations[i]);
    for (int axis = 0; axis < dimensions.size() && axis < given->second.size(); ++axis) {
      named_extents[dimensions[axis].dim_param()] = given->second[axis];
    }
  }
  named_extents.erase("");
  for (const size_t i : unrequested) {
    const auto dimensions = DimensionsOf(*declarations[i]);
    for (int axis = 0; axis < inputs[i].shape.size(); ++axis) {
      const auto known = named_extents.find(dimensions[axis].dim_param());
      if (known != named_extents.end()) inputs[i].shape[axis] = known->second;
    }
  }
}

// An input of a dtype that Kiln lacks is refused. One with an unbound shape is refused too, but
// gets a trial shape, with which the import can look for other causes.
absl::Status DefineInputs(GraphBuilder& b, const GraphProto& graph, const ImportOptions& options,
                          onnx::Scope& scope, Refusal& refusal) {
  const Declarations declarations = FedInputs(graph);
  std::vector<ModelInput> inputs = Describe(declarations);
  ApplyRequestedShapes(declarations, options.input_shapes, inputs);
  KILN_ASSIGN_OR_RETURN(const BoundShapes bound, BindInputShapes(inputs, options.input_shapes));
  refusal.Add(bound.unbound);
  std::vector<std::vector<std::string>> axis_names(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& axis : DimensionsOf(*declarations[i]))
      axis_names[i].push_back(axis.dim_param());
  }
  const std::vector<NodeId> values = AddGraphInputs(b, inputs, bound.shapes, axis_names);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, type, declared_shape] = inputs[i];
    b.SetOrigin("input '" + name + "'");
    const onnx::Value tensor = {values[i], type};
    scope.Define(name, onnx::FromPort(b, *declarations[i], tensor));
    if (const absl::Status lacking = DeclaredType(*declarations[i], "input").status();
        !lacking.ok()) {
      refusal.Add(lacking);
      scope.DefineRefused(name);
    }
  }
  b.SetOrigin("");
  return b.status();
}

absl::StatusOr<std::vector<std::string>> OutputNames(const GraphProto& graph,
                                                     const ImportOptions& options,
                                                     Refusal& refusal) {
  if (!options.outputs.empty()) return options.outputs;
  std::vector<std::string> names;
  for (const ValueInfoProto& output : graph.output()) {
    if (output.has_type()) refusal.Add(DeclaredType(output, "output").status());
    names.push_back(output.name());
  }
  if (names.empty()) return absl::InvalidArgumentError("the model has no outputs");
  return names;
}

absl::StatusOr<Graph> ImportLanguageStep(GraphBuilder b, const ModelProto& proto,
                                         const ImportOptions& options, onnx::Scope& scope) {
  const std::vector<ModelInput> inputs = Describe(FedInputs(proto.graph()));
  onnx::LanguagePorts ports(b, inputs, options);
  KILN_RETURN_IF_ERROR(ports.DefineInputs(scope));
  scope.DefineInitializers(proto.graph());
  Refusal refusal;
  const onnx::Values values = onnx::GraphLowering(b, proto, refusal)
                                  .LowerNodes(proto.graph().node(), ports.results(), scope);
  refusal.Recover(b);
  KILN_RETURN_IF_ERROR(refusal.ToStatus());
  ports.Finish(values);
  return std::move(b).Finish();
}

}  // namespace

bool LooksLikeOnnx(std::string_view model) {
  // The field ir_version with a small number, and then the tag of a text, a message or a number.
  if (model.size() < 3 || model[0] != '\x08') return false;
  const auto version = static_cast<uint8_t>(model[1]);
  const auto tag = static_cast<uint8_t>(model[2]);
  return version >= 1 && version < 0x80 && tag >= 0x10 && (tag % 8 == 2 || tag % 8 == 0);
}

absl::StatusOr<Graph> ImportOnnx(std::string_view model, const ImportOptions& options) {
  return ImportOnnx(SharedBytes(std::string(model)), options);
}

absl::StatusOr<Graph> ImportOnnx(const SharedBytes& model, const ImportOptions& options) {
  KILN_ASSIGN_OR_RETURN(const ModelProto proto, onnx::ParseAroundWeights(model.view()));
  const GraphProto& graph = proto.graph();
  GraphBuilder b(model);
  onnx::Scope scope(onnx::StandardOpset(proto.opset_import()));
  if (options.step) return ImportLanguageStep(std::move(b), proto, options, scope);
  Refusal refusal;
  KILN_RETURN_IF_ERROR(DefineInputs(b, graph, options, scope, refusal));
  scope.DefineInitializers(graph);

  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> names, OutputNames(graph, options, refusal));
  const onnx::Values outputs =
      onnx::GraphLowering(b, proto, refusal).LowerNodes(graph.node(), names, scope);
  refusal.Recover(b);
  KILN_RETURN_IF_ERROR(refusal.ToStatus());
  for (size_t i = 0; i < outputs.size(); ++i) {
    b.SetOrigin("output '" + names[i] + "'");
    if (const std::optional<onnx::Value>& output = outputs[i]) {
      b.Output(names[i], output->type, onnx::ToPort(b, *output));
    } else {
      b.Fail("nothing computes it");
    }
  }
  return std::move(b).Finish();
}

absl::StatusOr<std::vector<ModelInput>> ListOnnxInputs(std::string_view model) {
  KILN_ASSIGN_OR_RETURN(const ModelProto proto, onnx::ParseAroundWeights(model));
  const Declarations inputs = FedInputs(proto.graph());
  for (const ValueInfoProto* input : inputs) {
    KILN_RETURN_IF_ERROR(DeclaredType(*input, "input").status());
  }
  return Describe(inputs);
}

absl::StatusOr<std::vector<ModelInput>> ListOnnxOutputs(std::string_view model) {
  KILN_ASSIGN_OR_RETURN(const ModelProto proto, onnx::ParseAroundWeights(model));
  Declarations outputs;
  for (const ValueInfoProto& output : proto.graph().output()) {
    if (DeclaredType(output, "output").ok()) outputs.push_back(&output);
  }
  return Describe(outputs);
}

std::vector<std::string> SupportedOnnxOperators() {
  std::vector<std::string> names;
  for (const auto& [name, lowering] : onnx::ControlOperators()) names.push_back(name);
  for (const auto& [name, lowering] : onnx::Operators()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace kiln
