#include "compiler/graph/large_weights.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/graph/constants.h"
#include "compiler/graph/evaluate.h"

namespace kiln {
namespace {

constexpr int64_t kMostKeptWeights = int64_t{1} << 20;
constexpr int64_t kWeightsInStrip = int64_t{1} << 18;
// Narrower strips are slow to multiply, so they are only for weights with very long columns.
constexpr int64_t kChannelsInStep = 64;

Tensor LookUpRows(const Graph& graph, const Node& gather, const Tensor& indices,
                  const Interpreter::Observer& observer) {
  const Node& table = graph[gather.operands[0]];
  const int axis = gather.As<op::Gather>()->axis;
  Shape row = table.shape;
  row[axis] = 0;
  Selection selection = SelectAll(row);
  for (const int64_t index : indices.As<int32_t>()) {
    selection[axis].push_back(std::clamp<int64_t>(index, 0, table.shape[axis] - 1));
  }
  Tensor rows = ReadNumbers(AsConstant(graph, table), selection);
  if (observer) observer(table, rows);
  rows.shape = gather.shape;
  return rows;
}

Tensor MultiplyInStrips(const Graph& graph, const Node& product, const Tensor& input,
                        const Interpreter::Observer& observer) {
  const Node& weights = graph[product.operands[1]];
  const int64_t width = product.shape.back();
  Tensor result = Tensor::Zeros(HostTypeOf(product.type), product.shape);
  ForEachStrip(graph, weights, [&](Interval channels, Tensor& strip) {
    if (observer) observer(weights, strip);
    const std::array<Argument, 2> arguments = {
        {{product.type, graph[product.operands[0]].shape, input.bytes.data()},
         {product.type, strip.shape, strip.bytes.data()}}};
    Shape shape = product.shape;
    shape.back() = channels.size();
    Tensor sums = Tensor::Zeros(result.type, shape);
    if (const auto* conv = product.As<op::Conv>()) {
      Evaluate(*conv, arguments, sums);
    } else {
      Evaluate(op::MatMul{}, arguments, sums);
    }
    for (int64_t row = 0; row < ElementCount(product.shape) / width; ++row) {
      std::copy_n(&sums.As<uint32_t>()[row * channels.size()], channels.size(),
                  &result.As<uint32_t>()[row * width + channels.begin]);
    }
  });
  return result;
}

}  // namespace

bool IsLargeWeights(const Node& node) {
  return IsReadOnDemand(node) && ElementCount(node.shape) > kMostKeptWeights;
}

bool IsUsedInStrips(const Graph& graph, const Node& user, size_t operand) {
  if (const auto* gather = user.As<op::Gather>()) {
    return operand == 0 && gather->axis + 1 < graph[user.operands[0]].rank();
  }
  const auto* conv = user.As<op::Conv>();
  return operand == 1 && (user.Is<op::MatMul>() || (conv != nullptr && conv->groups == 1));
}

void ForEachStrip(const Graph& graph, const Node& weights,
                  absl::FunctionRef<void(Interval channels, Tensor& strip)> visit) {
  const int64_t channels = weights.shape.back();
  const int64_t column = ElementCount(weights.shape) / channels;
  int64_t width =
      std::max(kWeightsInStrip / column / kChannelsInStep, int64_t{1}) * kChannelsInStep;
  width = std::min(width, std::max(kElementsInPart / column, int64_t{1}));
  if (!IsLargeWeights(weights)) width = channels;
  const Node constant = AsConstant(graph, weights);
  Selection selection = SelectAll({weights.shape.begin(), weights.shape.end() - 1});
  Ints& strip_channels = selection.emplace_back();
  for (int64_t first = 0; first < channels; first += width) {
    const Interval interval = {first, std::min(first + width, channels)};
    strip_channels = Consecutive(first, interval.size());
    Tensor strip = ReadNumbers(constant, selection);
    visit(interval, strip);
  }
}

Tensor EvaluateWithLargeWeights(const Graph& graph, const Node& node,
                                std::span<const Tensor* const> operands,
                                const Interpreter::Observer& observer) {
  std::vector<Tensor> unpacked(operands.size());
  std::vector<const Tensor*> whole(operands.begin(), operands.end());
  for (size_t i = 0; i < whole.size(); ++i) {
    const bool is_table = node.Is<op::Gather>() && i == 0;
    if (whole[i] != nullptr || is_table || IsUsedInStrips(graph, node, i)) continue;
    const Node& weights = graph[node.operands[i]];
    unpacked[i] = ReadWhole(AsConstant(graph, weights));
    if (observer) observer(weights, unpacked[i]);
    whole[i] = &unpacked[i];
  }
  if (std::ranges::count(whole, nullptr) == 0) return EvaluateNode(graph, node, whole);
  return node.Is<op::Gather>() ? LookUpRows(graph, node, *whole[1], observer)
                               : MultiplyInStrips(graph, node, *whole[0], observer);
}

}  // namespace kiln
