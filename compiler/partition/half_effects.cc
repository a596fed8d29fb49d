#include "compiler/partition/half_effects.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/graph/gradient.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/large_weights.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// ResNet-50 is just within both. Every value is kept for the way back.
constexpr double kMostSteps = 6e9;
constexpr double kMostElements = 8e7;

bool IsAffordable(const Graph& graph) {
  double steps = 0;
  double elements = 0;
  for (const Node& node : graph.nodes()) {
    if (node.Is<op::Dequantize>()) continue;
    const auto count = static_cast<double>(ElementCount(node.shape));
    // A constant is in memory already, but its gradient is not.
    elements += node.Is<op::Constant>() ? count / 2 : count;
    int64_t depth = 0;
    if (node.Is<op::MatMul>()) depth = graph[node.operands[0]].shape.back();
    if (node.Is<op::Conv>())
      depth = ElementCount(graph[node.operands[1]].shape) / node.shape.back();
    if (const auto* pool = node.As<op::Pool>()) depth = ElementCount(pool->window.size);
    steps += count * static_cast<double>(depth);
  }
  return steps <= kMostSteps && elements <= kMostElements;
}

// Some GPUs flush denormal halves to zero.
float RoundingError(float value) {
  if (std::abs(value) < 0x1p-14F) return value;
  return std::isfinite(value) ? value - HalfToFloat(FloatToHalf(value)) : 0;
}

class Probe {
 public:
  explicit Probe(const Graph& graph)
      : graph_(graph), values_(graph.size()), gradients_(graph.size()), effects_(graph.size()) {}

  std::vector<HalfEffect> Run(const PortForms& ports) && {
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      DrawInput(graph_.inputs()[i].node, ports.inputs[i].type);
    }
    for (int index = 0; index < graph_.size(); ++index) Evaluate({index});
    for (const Port& output : graph_.outputs()) SeedGradient(output.node);
    for (int index = graph_.size() - 1; index >= 0; --index) StepBack({index});
    return std::move(effects_);
  }

 private:
  // Bytes take their whole range, floats lie in [0, 1), and the rest is 0 or 1.
  void DrawInput(NodeId id, DataType type) {
    const Node& node = graph_[id];
    auto tensor = std::make_shared<Tensor>(Tensor::Zeros(HostTypeOf(node.type), node.shape));
    const bool is_bytes = type == DataType::kUint8 || type == DataType::kInt8;
    if (node.type == ValueType::kFloat) {
      for (float& value : tensor->As<float>()) {
        value = static_cast<float>(random_() >> 8) * (is_bytes ? 0x1p-16F : 0x1p-24F);
      }
    } else {
      for (int32_t& value : tensor->As<int32_t>()) {
        value = static_cast<int32_t>(random_() >> (is_bytes ? 24 : 31));
        if (type == DataType::kInt8) value -= 128;
      }
    }
    values_[id.index] = std::move(tensor);
  }

  // Large weights are unpacked for one step at a time.
  std::shared_ptr<const Tensor> ValueOf(NodeId id) const {
    return values_[id.index] ? values_[id.index] : EvaluateConstant(graph_, graph_[id]);
  }

  // States and high words are zeros, as a source evaluates.
  void Evaluate(NodeId id) {
    const Node& node = graph_[id];
    std::shared_ptr<const Tensor>& value = values_[id.index];
    if (IsLargeWeights(node) || value) return;
    if (node.Is<op::Constant>()) {
      value = EvaluateConstant(graph_, node);
      return;
    }
    std::vector<const Tensor*> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands) operands.push_back(values_[operand.index].get());
    value = std::make_shared<Tensor>(EvaluateWithLargeWeights(graph_, node, operands));
  }

  std::span<float> GradientOf(NodeId id) {
    const Node& node = graph_[id];
    if (node.type == ValueType::kFloat) gradients_[id.index].resize(ElementCount(node.shape));
    return gradients_[id.index];
  }

  // Random signs make the expected square of a weighted sum of errors the sum of their squares.
  void SeedGradient(NodeId output) {
    if (graph_[output].type != ValueType::kFloat) return;
    double squares = 0;
    const std::shared_ptr<const Tensor> values = ValueOf(output);
    for (const double value : values->As<float>()) {
      if (std::isfinite(value)) squares += value * value;
    }
    const auto weight = static_cast<float>(1 / std::max(std::sqrt(squares), 1e-30));
    if (squares == 0) return;
    for (float& slope : GradientOf(output)) slope += random_() % 2 == 0 ? weight : -weight;
  }

  void StepBack(NodeId id) {
    const Node& node = graph_[id];
    if (node.type != ValueType::kFloat) return;
    if (IsLargeWeights(node) && gradients_[id.index].empty()) return;
    const std::shared_ptr<const Tensor> value = ValueOf(id);
    values_[id.index].reset();
    const std::vector<float> gradient = std::move(gradients_[id.index]);
    const std::span<const float> elements = value->As<float>();
    HalfEffect& effect = effects_[id.index];
    for (const float x : elements) effect.largest_size = std::max(effect.largest_size, std::abs(x));
    if (gradient.empty()) return;
    for (size_t i = 0; i < elements.size(); ++i) {
      const double error = double{gradient[i]} * RoundingError(elements[i]);
      if (gradient[i] != 0) effect.squared_error += error * error;
    }
    if (std::isnan(effect.squared_error)) effect.squared_error = HUGE_VAL;
    if (!IsPacked(node)) PassBack(node, *value, gradient);
  }

  void PassBack(const Node& node, const Tensor& value, std::span<const float> gradient) {
    // A packed table is never rounded, so it needs no gradient.
    if (node.Is<op::Gather>() && IsLargeWeights(graph_[node.operands[0]])) return;
    std::vector<std::shared_ptr<const Tensor>> values;
    std::vector<const Tensor*> operands;
    std::vector<std::span<float>> sums;
    for (const NodeId operand : node.operands) {
      operands.push_back(values.emplace_back(ValueOf(operand)).get());
      sums.push_back(GradientOf(operand));
    }
    AddGradients(graph_, {node, operands, value}, gradient, sums);
  }

  const Graph& graph_;
  std::mt19937 random_{1};
  std::vector<std::shared_ptr<const Tensor>> values_;
  // Empty where no output depends on the node smoothly.
  std::vector<std::vector<float>> gradients_;
  std::vector<HalfEffect> effects_;
};

}  // namespace

std::optional<std::vector<HalfEffect>> MeasureHalfEffects(const Graph& graph,
                                                          const PortForms& ports) {
  if (!IsAffordable(graph)) return std::nullopt;
  return Probe(graph).Run(ports);
}

}  // namespace kiln
