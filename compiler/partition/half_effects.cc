#include "compiler/partition/half_effects.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "compiler/graph/gradient.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/large_weights.h"
#include "compiler/graph/loops.h"
#include "plan_format/support/half.h"

namespace kiln {
namespace {

// ResNet-50 is just within both. Every value is kept for the way back.
constexpr double kMostSteps = 6e9;
constexpr double kMostElements = 8e7;
// Weights that several nodes use are held whole, beside their gradient and a transposed copy.
constexpr double kMostHeldWeights = 2.5e7;

// By node: whether it is weights that are read, and get their gradient, a strip at a time while
// their one user is at hand. The operands of an op::Dequantize are read only through it.
std::vector<bool> FindStreamedWeights(const Graph& graph) {
  std::vector<int> whole_uses(graph.size());
  std::vector<int> uses_in_strips(graph.size());
  for (const NodeId result : graph.Results()) ++whole_uses[result.index];
  for (const Node& user : graph.nodes()) {
    for (size_t i = 0; i < user.operands.size() && !user.Is<op::Dequantize>(); ++i) {
      ++(IsUsedInStrips(graph, user, i) ? uses_in_strips : whole_uses)[user.operands[i].index];
    }
  }
  const std::vector<bool> is_loop_value = FindLoopValues(graph);
  std::vector<bool> is_streamed(graph.size());
  for (int i = 0; i < graph.size(); ++i) {
    is_streamed[i] = IsReadOnDemand(graph.nodes()[i]) && whole_uses[i] == 0 &&
                     uses_in_strips[i] <= 1 && !is_loop_value[i];
  }
  return is_streamed;
}

bool IsAffordable(const Graph& graph, const std::vector<bool>& is_streamed) {
  // Computing a node anew, however small it is.
  constexpr double kStepsPerRepeat = 2000;
  if (HasConditionalLoop(graph)) return false;
  const LoopNest nest(graph);
  double steps = 0;
  double elements = 0;
  double held_weights = 0;
  for (int i = 0; i < graph.size(); ++i) {
    const Node& node = graph.nodes()[i];
    const auto count = static_cast<double>(ElementCount(node.shape));
    if (IsReadOnDemand(node) && !is_streamed[i]) held_weights += count;
    if (node.Is<op::Dequantize>()) continue;
    elements += node.Is<op::Constant>() ? count / 2 : count;
    if (node.Is<op::Conv, op::MatMul, op::Pool>())
      steps += nest.Repeats({i}) * count * static_cast<double>(TermsOf(graph, node));
    steps += (nest.Repeats({i}) - 1) * (kStepsPerRepeat + count);
  }
  return steps <= kMostSteps && elements <= kMostElements && held_weights <= kMostHeldWeights;
}

// Some GPUs flush denormal halves to zero.
float RoundingError(float value) {
  if (std::abs(value) < 0x1p-14F) return value;
  return std::isfinite(value) ? value - HalfToFloat(FloatToHalf(value)) : 0;
}

// `gradient` is empty if no output depends on the elements smoothly.
void AddEffect(std::span<const float> elements, std::span<const float> gradient,
               HalfEffect& effect) {
  for (const float x : elements) effect.largest_size = std::max(effect.largest_size, std::abs(x));
  for (size_t i = 0; i < gradient.size(); ++i) {
    const double error = double{gradient[i]} * RoundingError(elements[i]);
    if (gradient[i] != 0) effect.squared_error += error * error;
  }
  if (std::isnan(effect.squared_error)) effect.squared_error = HUGE_VAL;
}

class Probe {
 public:
  Probe(const Graph& graph, std::vector<bool> is_streamed)
      : graph_(graph),
        is_streamed_(std::move(is_streamed)),
        values_(graph.size()),
        gradients_(graph.size()),
        effects_(graph.size()) {}

  std::vector<HalfEffect> Run(const PortForms& ports) && {
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const NodeId id = graph_.inputs()[i].node;
      DrawInput(id, ports.inputs[i].type);
      if (const auto& view = ports.inputs[i].view)
        values_[id.index] = std::make_shared<Tensor>(TensorOf(SampleView(*view)));
    }
    for (const GraphDimensions::Entry& dimension : graph_.dimensions().list) {
      if (!dimension.is_input) continue;
      Tensor length = Tensor::Zeros(DataType::kInt32, {});
      length.As<int32_t>()[0] = static_cast<int32_t>(dimension.bound);
      values_[graph_.inputs()[dimension.port].node.index] = std::make_shared<Tensor>(length);
    }
    FollowRun(graph_, values_, [&](NodeId id) { Evaluate(id); });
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

  // States and high words are zeros, as a source evaluates.
  void Evaluate(NodeId id) {
    const Node& node = graph_[id];
    std::shared_ptr<const Tensor>& value = values_[id.index];
    if (is_streamed_[id.index] || (value && node.Is<op::Input>())) return;
    if (node.Is<op::Constant, op::Dequantize>()) {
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
    for (const double value : values_[output.index]->As<float>()) {
      if (std::isfinite(value)) squares += value * value;
    }
    const auto weight = static_cast<float>(1 / std::max(std::sqrt(squares), 1e-30));
    if (squares == 0) return;
    for (float& slope : GradientOf(output)) slope += random_() % 2 == 0 ? weight : -weight;
  }

  void StepBack(NodeId id) {
    const Node& node = graph_[id];
    if (node.type != ValueType::kFloat || is_streamed_[id.index]) return;
    const std::shared_ptr<const Tensor> value = std::move(values_[id.index]);
    const std::vector<float> gradient = std::move(gradients_[id.index]);
    AddEffect(value->As<float>(), gradient, effects_[id.index]);
    if (gradient.empty() || node.Is<op::Constant, op::Dequantize>()) return;
    if (IsLoopPrimitive(node)) return PassBackThroughLoop(node, gradient);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (is_streamed_[node.operands[i].index]) return PassBackInStrips(node, i, gradient);
    }
    std::vector<Argument> operands;
    std::vector<std::span<float>> sums;
    for (const NodeId operand : node.operands) {
      operands.push_back(ArgumentOf(operand));
      sums.push_back(GradientOf(operand));
    }
    AddGradients({node.primitive, operands, node.shape, value->As<float>()}, gradient, sums);
  }

  // The last pass stands for all, which is enough to weigh what comes before the loop.
  void PassBackThroughLoop(const Node& node, std::span<const float> gradient) {
    const std::span<float> sums = GradientOf(node.operands[node.Is<op::Final>() ? 1 : 0]);
    for (size_t i = 0; i < gradient.size(); ++i) sums[i % sums.size()] += gradient[i];
  }

  Argument ArgumentOf(NodeId id) const {
    return {graph_[id].type, graph_[id].shape, values_[id.index]->bytes.data()};
  }

  // For a node of two operands, of which that one is streamed.
  void PassBackInStrips(const Node& node, size_t streamed, std::span<const float> gradient) {
    const NodeId weights = node.operands[streamed];
    const NodeId other = node.operands[1 - streamed];
    // A packed table is never rounded, so it needs no gradient.
    if (node.Is<op::Gather>() && IsPacked(graph_[weights])) return;
    ForEachStrip(graph_, graph_[weights], [&](Interval channels, const Tensor& strip) {
      Shape shape = node.shape;
      shape.back() = channels.size();
      std::vector<float> own;
      for (auto row = gradient.begin(); row != gradient.end(); row += node.shape.back()) {
        own.insert(own.end(), row + channels.begin, row + channels.end);
      }
      const Argument part = {ValueType::kFloat, strip.shape, strip.bytes.data()};
      const auto operands =
          streamed == 0 ? std::array{part, ArgumentOf(other)} : std::array{ArgumentOf(other), part};
      std::vector<float> slopes(ElementCount(strip.shape));
      std::array<std::span<float>, 2> sums;
      sums[streamed] = slopes;
      sums[1 - streamed] = GradientOf(other);
      AddGradients({node.primitive, operands, shape}, own, sums);
      AddEffect(strip.As<float>(), slopes, effects_[weights.index]);
    });
  }

  const Graph& graph_;
  const std::vector<bool> is_streamed_;
  std::mt19937 random_{1};
  std::vector<std::shared_ptr<const Tensor>> values_;
  // Empty where no output depends on the node smoothly.
  std::vector<std::vector<float>> gradients_;
  std::vector<HalfEffect> effects_;
};

}  // namespace

std::optional<std::vector<HalfEffect>> MeasureHalfEffects(const Graph& graph,
                                                          const PortForms& ports) {
  std::vector<bool> is_streamed = FindStreamedWeights(graph);
  if (!IsAffordable(graph, is_streamed)) return std::nullopt;
  return Probe(graph, std::move(is_streamed)).Run(ports);
}

}  // namespace kiln
