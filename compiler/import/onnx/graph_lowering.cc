#include "compiler/import/onnx/graph_lowering.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/unsupported.h"
#include "compiler/lowering/math.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

constexpr int kMaxNesting = 64;
// Every primitive that a node is lowered to keeps a copy of its name.
constexpr size_t kLongestShownName = 200;

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

bool IsStandardOperator(const NodeProto& node) {
  return IsStandard(node.domain()) &&
         (node.op_type() == kIfOperator || Operators().contains(node.op_type()));
}

std::string OperatorName(const NodeProto& node) {
  return IsStandard(node.domain()) ? node.op_type() : node.domain() + "." + node.op_type();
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

GraphLowering::GraphLowering(GraphBuilder& b, const ModelProto& model)
    : b_(b), model_opset_(StandardOpset(model.opset_import())) {
  for (const FunctionProto& function : model.functions()) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }
}

const FunctionProto* GraphLowering::FindFunction(const NodeProto& node) const {
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

absl::Status GraphLowering::CheckSupported(const Nodes& nodes,
                                           const std::vector<int>& schedule) const {
  UnsupportedOperators unsupported;
  std::vector<const FunctionProto*> called;
  std::set<const FunctionProto*> seen;
  const auto check = [&](const NodeProto& node, int index, const std::string& place) {
    if (const FunctionProto* function = FindFunction(node)) {
      if (seen.insert(function).second) called.push_back(function);
    } else if (!IsStandardOperator(node)) {
      unsupported.Add(OperatorName(node), NodeLabel(node, index) + place);
    }
  };
  for (const int index : schedule) check(nodes[index], index, "");
  // The check of the main graph covers every function that it can reach.
  while (depth_ == 0 && !called.empty()) {
    const FunctionProto& function = *called.back();
    called.pop_back();
    for (int i = 0; i < function.node_size(); ++i) {
      check(function.node(i), i, " of function " + function.name());
    }
  }
  return unsupported.ToStatus();
}

Values GraphLowering::LowerNodes(const Nodes& nodes, const std::vector<std::string>& results,
                                 Scope& scope) {
  nodes_visited_ += nodes.size();
  if (depth_ >= kMaxNesting || nodes_visited_ > kMaxNodes) {
    b_.Fail(absl::StrCat("the model is over the limit of ", kMaxNodes, " nodes or ", kMaxNesting,
                         " nested functions and branches"),
            absl::StatusCode::kResourceExhausted);
  }
  if (!b_.ok()) return {};
  const absl::StatusOr<std::vector<int>> schedule = Schedule(nodes, results);
  const absl::Status status = schedule.ok() ? CheckSupported(nodes, *schedule) : schedule.status();
  if (!status.ok()) {
    Fail(b_, status);
    return {};
  }
  ++depth_;
  for (auto index = schedule->begin(); index != schedule->end() && b_.ok(); ++index) {
    const NodeProto& node = nodes[*index];
    LowerNode(node, OperatorName(node) + " " + NodeLabel(node, *index), scope);
  }
  --depth_;
  b_.SetOrigin("");
  Values values;
  for (const std::string& name : results) values.push_back(scope.Find(b_, name));
  return values;
}

void GraphLowering::LowerNode(const NodeProto& node, const std::string& origin, Scope& scope) {
  b_.SetOrigin(origin);
  Values inputs;
  for (const std::string& name : node.input()) inputs.push_back(scope.Find(b_, name));
  if (!b_.ok()) return;

  Values outputs;
  if (const FunctionProto* function = FindFunction(node)) {
    outputs = LowerFunction(*function, inputs, scope.AttributesOf(node));
  } else if (scope.opset() < 1) {
    b_.Fail("the model does not say which opset it uses");
  } else if (scope.opset() > kNewestOpset) {
    b_.SetOrigin("");
    Refuse(b_, absl::StrCat("opset ", scope.opset(), ", newer than ", kNewestOpset, ","));
  } else {
    std::vector<bool> wanted;
    for (const std::string& name : node.output()) wanted.push_back(!name.empty());
    Call call(b_, scope.opset(), std::move(inputs), scope.AttributesOf(node), std::move(wanted));
    const NodeId result = node.op_type() == kIfOperator ? LowerIf(call, origin, scope)
                                                        : Operators().at(node.op_type())(b_, call);
    outputs = std::move(call).Finish(result);
  }
  outputs.resize(node.output_size());
  for (int i = 0; i < node.output_size(); ++i) scope.Define(node.output(i), outputs[i]);
}

Values GraphLowering::LowerFunction(const FunctionProto& function, const Values& inputs,
                                    Attributes attributes) {
  inlined_bytes_ += function.ByteSizeLong();
  if (const absl::Status size = CheckModelBytes(inlined_bytes_); !size.ok()) {
    Fail(b_, Annotate(size, "with its functions inlined"));
    return {};
  }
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

std::vector<Value> GraphLowering::LowerBranch(const GraphProto& branch, Scope& outer) {
  Scope scope(&outer);
  scope.DefineInitializers(branch);
  std::vector<std::string> names;
  for (const ValueInfoProto& output : branch.output()) names.push_back(output.name());
  std::vector<Value> results;
  for (const std::optional<Value>& value : LowerNodes(branch.node(), names, scope)) {
    results.push_back(value ? *value : Value{b_.Fail("a branch leaves an output out")});
  }
  return results;
}

// A condition that is known takes one branch. Otherwise both run and the results are selected, and
// only the chosen one can fail the run.
NodeId GraphLowering::LowerIf(Call& call, const std::string& origin, Scope& scope) {
  const NodeId condition = b_.Reshape(call.Input(0), {});
  const GraphProto* taken = &call.Subgraph("then_branch");
  const GraphProto* other = &call.Subgraph("else_branch");
  const bool is_known = b_.ConstantValue(condition) != nullptr;
  if (is_known && call.ConstantInt(0, "the condition") == 0) std::swap(taken, other);
  std::vector<Value> results;
  std::vector<Value> others;
  if (is_known) {
    others = results = LowerBranch(*taken, scope);
  } else {
    const NodeId opposite = Not(b_, condition);
    b_.Conditionally(condition, [&] { results = LowerBranch(*taken, scope); });
    b_.Conditionally(opposite, [&] { others = LowerBranch(*other, scope); });
  }
  b_.SetOrigin(origin);
  if (results.empty() || results.size() != others.size()) {
    return b_.Fail("the branches must have the same outputs");
  }
  NodeId first;
  for (int i = 0; i < results.size(); ++i) {
    NodeId result = results[i].node;
    if (b_.shape(result) != b_.shape(others[i].node)) {
      return b_.Fail(
          "the shapes of the branches differ, so the condition must be known when compiling",
          absl::StatusCode::kUnimplemented);
    }
    if (!is_known) result = Select(b_, condition, result, others[i].node);
    call.SetOutput(i, result, results[i].type);
    if (i == 0) first = call.Typed(result, results[i].type);
  }
  return first;
}

}  // namespace kiln::onnx
