#include "compiler/graph/interpreter.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/large_weights.h"
#include "compiler/graph/live_tensors.h"
#include "compiler/graph/loops.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

Tensor WithShape(Tensor tensor, const Shape& shape) {
  tensor.shape = shape;
  return tensor;
}

// The low and the high words.
absl::StatusOr<std::array<Tensor, 2>> SplitIntoWords(const Tensor& tensor) {
  KILN_ASSIGN_OR_RETURN(const Tensor numbers, Convert(tensor, DataType::kInt64));
  Tensor low = Tensor::Zeros(DataType::kInt32, tensor.shape);
  Tensor high = low;
  for (size_t i = 0; i < low.As<int32_t>().size(); ++i) {
    const Words words = Words::Of(numbers.As<int64_t>()[i]);
    low.As<int32_t>()[i] = words.low;
    high.As<int32_t>()[i] = words.high;
  }
  return std::array{std::move(low), std::move(high)};
}

Tensor JoinWords(const Tensor& low, const Tensor& high) {
  Tensor numbers = Tensor::Zeros(DataType::kInt64, low.shape);
  for (size_t i = 0; i < low.As<int32_t>().size(); ++i) {
    numbers.As<int64_t>()[i] = Words{low.As<int32_t>()[i], high.As<int32_t>()[i]}.Joined();
  }
  return numbers;
}

}  // namespace

Tensor EvaluateNode(const Graph& graph, const Node& node, std::span<const Tensor* const> operands) {
  std::vector<Argument> arguments;
  arguments.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Node& operand = graph[node.operands[i]];
    arguments.push_back({operand.type, operand.shape, operands[i]->bytes.data()});
  }
  return EvaluateNode(node, arguments);
}

Tensor EvaluateNode(const Node& node, Arguments arguments) {
  Tensor result = Tensor::Zeros(HostTypeOf(node.type), node.shape);
  std::visit(
      [&](const auto& primitive) {
        if constexpr (requires { Evaluate(primitive, arguments, result); }) {
          Evaluate(primitive, arguments, result);
        }
      },
      node.primitive);
  return result;
}

std::shared_ptr<const Tensor> EvaluateConstant(const Graph& graph, const Node& node) {
  if (IsReadOnDemand(node)) return std::make_shared<Tensor>(ReadWhole(AsConstant(graph, node)));
  return std::get<op::Constant>(node.primitive).tensor;
}

Interpreter::Interpreter(const Graph& graph) : graph_(graph), last_use_(FindLastUses(graph)) {
  for (const StateUpdate& state : graph.states()) {
    const Node& node = graph[state.current];
    states_.push_back(std::make_shared<Tensor>(Tensor::Zeros(HostTypeOf(node.type), node.shape)));
  }
}

absl::Status Interpreter::BindInputs(std::span<const Tensor> inputs, Values& values) const {
  if (inputs.size() != graph_.inputs().size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the graph takes ", graph_.inputs().size(), " inputs, not ", inputs.size()));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph_.inputs()[i];
    const Node& node = graph_[port.node];
    const Tensor& input = inputs[i];
    if (input.type != port.type || input.shape != node.shape ||
        std::ssize(input.bytes) != ElementCount(node.shape) * SizeOf(port.type)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "input '", port.name, "' must be ", Name(port.type), ToString(node.shape), ", not ",
          Name(input.type), ToString(input.shape), " in ", input.bytes.size(), " bytes"));
    }
    if (port.high) {
      KILN_ASSIGN_OR_RETURN(auto words, SplitIntoWords(input));
      values[port.node.index] = std::make_shared<Tensor>(std::move(words[0]));
      values[port.high->index] = std::make_shared<Tensor>(std::move(words[1]));
      continue;
    }
    KILN_ASSIGN_OR_RETURN(Tensor value, Convert(input, HostTypeOf(node.type)));
    values[port.node.index] = std::make_shared<Tensor>(std::move(value));
  }
  return absl::OkStatus();
}

void Interpreter::EvaluateNodes(Values& values, const Observer& observer) const {
  std::vector<const Tensor*> operands;
  FollowRun(graph_, values, [&](NodeId id) {
    const int i = id.index;
    const Node& node = graph_[id];
    if (node.Is<op::Constant>() || IsLargeWeights(node)) {
      const bool is_result = last_use_[i] == graph_.size();
      if (is_result || !IsLargeWeights(node)) values[i] = EvaluateConstant(graph_, node);
    } else if (!node.operands.empty()) {
      operands.clear();
      for (const NodeId operand : node.operands) operands.push_back(values[operand.index].get());
      values[i] =
          std::make_shared<Tensor>(EvaluateWithLargeWeights(graph_, node, operands, observer));
    }
    for (const NodeId operand : node.operands) {
      if (last_use_[operand.index] == i) values[operand.index].reset();
    }
    if (observer && values[i]) {
      auto seen = std::make_shared<Tensor>(WithShape(*values[i], node.shape));
      observer(node, *seen);
      values[i] = std::move(seen);
    }
  });
}

absl::StatusOr<std::vector<Tensor>> Interpreter::Run(std::span<const Tensor> inputs,
                                                     const Observer& observer) {
  if (graph_.dimensions().list.empty()) return RunAtBounds(inputs, observer);
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> padded, PadInputs(graph_, inputs));
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, RunAtBounds(padded, observer));
  CropOutputs(graph_, padded, outputs);
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> Interpreter::RunAtBounds(std::span<const Tensor> inputs,
                                                             const Observer& observer) {
  const std::vector<StateUpdate>& updates = graph_.states();
  Values values(graph_.size());
  KILN_RETURN_IF_ERROR(BindInputs(inputs, values));
  for (size_t i = 0; i < updates.size(); ++i) values[updates[i].current.index] = states_[i];
  EvaluateNodes(values, observer);
  if (const std::optional<GraphChecks>& checks = graph_.checks()) {
    const auto failed = values[checks->failed.index]->As<int32_t>();
    for (size_t i = 0; i < failed.size(); ++i) {
      if (failed[i] != 0) return absl::OutOfRangeError(checks->messages[i]);
    }
  }
  for (size_t i = 0; i < updates.size(); ++i) states_[i] = values[updates[i].next.index];

  std::vector<Tensor> outputs;
  for (const Port& port : graph_.outputs()) {
    const Tensor& value = *values[port.node.index];
    KILN_ASSIGN_OR_RETURN(
        Tensor output, port.high ? Convert(JoinWords(value, *values[port.high->index]), port.type)
                                 : Convert(value, port.type));
    outputs.push_back(WithShape(std::move(output), graph_[port.node].shape));
  }
  return outputs;
}

}  // namespace kiln
