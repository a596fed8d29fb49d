#include "compiler/import/onnx/graph_lowering.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/control.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/qdq.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

constexpr int kMaxNesting = 64;
// So many elements of a sequence take about the memory of a node, and count as one.
constexpr int64_t kElementsPerNode = 64;
// Every primitive that a node is lowered to keeps a copy of its name.
constexpr size_t kLongestShownName = 200;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string OperatorName(const NodeProto& node) {
  return IsStandard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
}

bool HasLowering(const NodeProto& node) {
  const std::string name = OperatorName(node);
  return Operators().contains(name) || ControlOperators().contains(name);
}

std::vector<int> AllIndices(const Nodes& nodes) {
  std::vector<int> indices(nodes.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// "12 (boxes)"
std::string NodeLabel(const NodeProto& node, int index) {
  const std::string& name =
      node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
  return absl::StrCat(index, " (", name.substr(0, kLongestShownName), ")");
}

}  // namespace

int64_t StandardOpset(const google::protobuf::RepeatedPtrField<OperatorSetProto>& imports) {
  int64_t version = 0;
  for (const OperatorSetProto& opset : imports) {
    if (IsStandard(opset.domain())) version = std::max(version, opset.version());
  }
  return version;
}

class GraphLowering::NodeSubgraphs : public Subgraphs {
 public:
  NodeSubgraphs(GraphLowering& lowering, const std::string& origin, Scope& outer)
      : lowering_(lowering), b_(lowering.b_), origin_(origin), outer_(outer) {}

  std::vector<Value> Lower(const GraphProto& graph, const std::vector<Value>& inputs) override {
    if (std::ssize(inputs) != graph.input_size()) {
      b_.Fail(
          absl::StrCat("a subgraph takes ", graph.input_size(), " inputs, not ", inputs.size()));
    }
    Scope scope(&Constants(graph));
    for (int i = 0; i < graph.input_size() && b_.ok(); ++i) {
      scope.Define(graph.input(i).name(), inputs[i]);
    }
    std::vector<std::string> names;
    for (const ValueInfoProto& output : graph.output()) names.push_back(output.name());
    lowering_.CountNodes(1 + graph.input_size() + graph.output_size());
    Values values = lowering_.LowerNodes(graph.node(), names, scope);
    b_.SetOrigin(origin_);
    values.resize(names.size());
    std::vector<Value> results;
    for (const std::optional<Value>& value : values) {
      results.push_back(value ? *value : Value{b_.Fail("a subgraph leaves an output out")});
    }
    return results;
  }

  bool has_lowered() const { return !constants_.empty(); }

 private:
  // The passes through a graph share its initializers. Each after the first repeats its nodes.
  Scope& Constants(const GraphProto& graph) {
    const auto [entry, is_new] = constants_.try_emplace(&graph, &outer_);
    if (is_new) {
      entry->second.DefineInitializers(graph);
    } else {
      for (const NodeProto& node : graph.node()) lowering_.CountInlinedBytes(node.ByteSizeLong());
    }
    return entry->second;
  }

  GraphLowering& lowering_;
  GraphBuilder& b_;
  const std::string& origin_;
  Scope& outer_;
  std::map<const GraphProto*, Scope> constants_;
};

GraphLowering::GraphLowering(GraphBuilder& b, const ModelProto& model, Refusal& refusal)
    : b_(b), refusal_(refusal), model_opset_(StandardOpset(model.opset_import())) {
  for (const FunctionProto& function : model.functions()) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }
}

const FunctionProto* GraphLowering::FindFunction(const NodeProto& node) const {
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

void GraphLowering::NoteUnsupported(const Nodes& nodes, const std::vector<int>& indices) {
  std::vector<const FunctionProto*> called;
  const auto note = [&](const NodeProto& node, int index, const std::string& place) {
    if (const FunctionProto* function = FindFunction(node)) {
      if (noted_functions_.insert(function).second) called.push_back(function);
    } else if (!HasLowering(node) && noted_nodes_.insert(&node).second) {
      refusal_.AddOperator(OperatorName(node), NodeLabel(node, index) + place);
    }
  };
  for (const int index : indices) note(nodes[index], index, "");
  while (!called.empty()) {
    const FunctionProto& function = *called.back();
    called.pop_back();
    for (int i = 0; i < function.node_size(); ++i) {
      note(function.node(i), i, " of function " + function.name());
    }
  }
}

void GraphLowering::NoteUnsupportedWithin(const NodeProto& node) {
  for (const AttributeProto& attribute : node.attribute()) {
    const Nodes& nodes = attribute.g().node();
    NoteUnsupported(nodes, AllIndices(nodes));
    for (const NodeProto& inner : nodes) NoteUnsupportedWithin(inner);
  }
}

bool GraphLowering::CountNodes(int64_t count) {
  nodes_visited_ += count;
  if (depth_ >= kMaxNesting || nodes_visited_ > kMaxNodes) {
    b_.Fail(absl::StrCat("the model is over the limit of ", kMaxNodes, " nodes or ", kMaxNesting,
                         " nested functions and subgraphs"),
            absl::StatusCode::kResourceExhausted);
  }
  return b_.ok();
}

bool GraphLowering::CountInlinedBytes(uint64_t bytes) {
  inlined_bytes_ += bytes;
  if (const absl::Status size = CheckModelBytes(inlined_bytes_); !size.ok()) {
    b_.Fail(Annotate(size, "with its functions and loops written out"));
  }
  return b_.ok();
}

Values GraphLowering::LowerNodes(const Nodes& nodes, const std::vector<std::string>& results,
                                 Scope& scope) {
  if (!CountNodes(nodes.size())) return {};
  const absl::StatusOr<std::vector<int>> schedule = Schedule(nodes, results);
  if (!schedule.ok()) {
    b_.Fail(schedule.status());
    return {};
  }
  NoteUnsupported(nodes, *schedule);
  ++depth_;
  for (auto index = schedule->begin(); index != schedule->end() && b_.ok(); ++index) {
    const NodeProto& node = nodes[*index];
    Values outputs = LowerNode(node, OperatorName(node) + " " + NodeLabel(node, *index), scope);
    outputs.resize(node.output_size());
    for (int i = 0; i < node.output_size(); ++i) scope.Define(node.output(i), outputs[i]);
    if (b_.ok()) continue;
    const bool may_go_on = refusal_.Recover(b_);
    for (const std::string& name : node.output()) scope.DefineRefused(name);
    if (!may_go_on) FailForEarlierCause(b_);
  }
  --depth_;
  b_.SetOrigin("");
  Values values;
  for (const std::string& name : results) values.push_back(scope.Find(b_, name));
  return values;
}

Values GraphLowering::LowerNode(const NodeProto& node, const std::string& origin, Scope& scope) {
  b_.SetOrigin(origin);
  const FunctionProto* function = FindFunction(node);
  if (function == nullptr && !HasLowering(node)) FailForEarlierCause(b_);
  Values inputs;
  for (const std::string& name : node.input()) inputs.push_back(scope.Find(b_, name));
  if (!b_.ok()) {
    NoteUnsupportedWithin(node);
    return {};
  }
  if (function != nullptr) return LowerFunction(*function, inputs, scope.AttributesOf(node));

  Values outputs = LowerOperator(node, origin, std::move(inputs), scope);
  for (const std::optional<Value>& output : outputs) {
    if (output && output->elements) CountNodes(std::ssize(*output->elements) / kElementsPerNode);
  }
  return outputs;
}

Values GraphLowering::LowerOperator(const NodeProto& node, const std::string& origin, Values inputs,
                                    Scope& scope) {
  if (scope.opset() < 1 && IsStandard(node.domain())) {
    b_.Fail("the model does not say which opset it uses");
    return {};
  }
  if (scope.opset() > kNewestOpset) {
    b_.SetOrigin("");
    Refuse(b_, absl::StrCat("opset ", scope.opset(), ", newer than ", kNewestOpset, ","));
    return {};
  }
  std::vector<bool> wanted;
  for (const std::string& name : node.output()) wanted.push_back(!name.empty());
  const std::string name = OperatorName(node);
  const auto is_bounded = [&](const std::optional<Value>& input) {
    return input && input->is_tensor() && b_.IsBounded(input->node);
  };
  if (std::ranges::any_of(inputs, is_bounded) && !BoundedOperators().contains(name)) {
    b_.RefuseUnknown("the shape of each input");
    return {};
  }
  Call call(b_, scope.opset(), std::move(inputs), scope.AttributesOf(node), std::move(wanted));
  if (const auto control = ControlOperators().find(name); control != ControlOperators().end()) {
    NodeSubgraphs subgraphs(*this, origin, scope);
    const std::vector<Value> results = control->second(b_, call, subgraphs);
    if (!b_.ok() && !subgraphs.has_lowered()) NoteUnsupportedWithin(node);
    return std::move(call).Finish(results);
  }
  if (const std::optional<Value> result = LowerOnIntegers(b_, call, name)) {
    return std::move(call).Finish(std::vector{*result});
  }
  const NodeId result = Operators().at(name)(b_, call);
  return std::move(call).Finish(result);
}

Values GraphLowering::LowerFunction(const FunctionProto& function, const Values& inputs,
                                    Attributes attributes) {
  if (!CountInlinedBytes(function.ByteSizeLong())) return {};
  for (const AttributeProto& fallback : function.attribute_default()) {
    attributes.emplace(fallback.name(), &fallback);
  }
  const int64_t own_opset = StandardOpset(function.opset_import());
  Scope scope(own_opset > 0 ? own_opset : model_opset_, std::move(attributes));
  for (int i = 0; i < function.input_size(); ++i) {
    scope.Define(function.input(i), i < inputs.size() ? inputs[i] : std::nullopt);
  }
  return LowerNodes(function.node(), {function.output().begin(), function.output().end()}, scope);
}

}  // namespace kiln::onnx
