#include "compiler/graph/large_weights.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/evaluate.h"

namespace kiln {
namespace {

constexpr int64_t kMostKeptWeights = int64_t{1} << 20;
constexpr int64_t kWeightsInStrip = int64_t{1} << 18;
constexpr int64_t kNarrowestStrip = 64;

// A builder folds views of packed weights, so a part is a view that is then unpacked. Unset if
// that passes the builder's limits.
std::optional<Tensor> UnpackPart(const Graph& graph, const Node& weights,
                                 const Interpreter::Observer& observer,
                                 absl::FunctionRef<NodeId(GraphBuilder&, NodeId)> view) {
  GraphBuilder b;
  std::vector<NodeId> operands;
  operands.reserve(weights.operands.size());
  for (const NodeId operand : weights.operands) operands.push_back(b.Copy(graph[operand], {}));
  const NodeId part = b.Unpacked(view(b, b.Copy(weights, std::move(operands))));
  if (!b.ok()) return std::nullopt;
  Tensor values = *b.ConstantValue(part);
  values.shape = b.shape(part);
  if (observer) observer(weights, values);
  return values;
}

std::optional<Tensor> LookUpRows(const Graph& graph, const Node& gather, const Tensor& indices,
                                 const Interpreter::Observer& observer) {
  const Ints picks(indices.As<int32_t>().begin(), indices.As<int32_t>().end());
  auto rows = UnpackPart(graph, graph[gather.operands[0]], observer, [&](auto& b, NodeId table) {
    return b.Pick(table, gather.As<op::Gather>()->axis, picks);
  });
  if (rows) rows->shape = gather.shape;
  return rows;
}

std::optional<Tensor> MultiplyInStrips(const Graph& graph, const Node& product, const Tensor& input,
                                       const Interpreter::Observer& observer) {
  const Node& weights = graph[product.operands[1]];
  const int64_t channels = weights.shape.back();
  const int64_t per_channel = ElementCount(weights.shape) / channels;
  const int64_t width =
      std::max<int64_t>(kWeightsInStrip / per_channel / kNarrowestStrip, 1) * kNarrowestStrip;
  Tensor result = Tensor::Zeros(DataType::kFloat32, product.shape);
  Ints start(weights.rank(), 0);
  for (int64_t& first = start.back(); first < channels; first += width) {
    const int64_t count = std::min(width, channels - first);
    const auto narrowed = [&](Shape shape) {
      shape.back() = count;
      return shape;
    };
    const auto strip = UnpackPart(graph, weights, observer, [&](auto& b, NodeId all) {
      return b.Slice(all, start, Ints(start.size(), 1), narrowed(weights.shape));
    });
    if (!strip) return std::nullopt;
    const std::array<Argument, 2> arguments = {
        {{ValueType::kFloat, graph[product.operands[0]].shape, input.bytes.data()},
         {ValueType::kFloat, strip->shape, strip->bytes.data()}}};
    Tensor sums = Tensor::Zeros(DataType::kFloat32, narrowed(product.shape));
    if (const auto* conv = product.As<op::Conv>()) {
      Evaluate(*conv, arguments, sums);
    } else {
      Evaluate(op::MatMul{}, arguments, sums);
    }
    for (int64_t row = 0; row < ElementCount(product.shape) / channels; ++row) {
      std::copy_n(&sums.As<float>()[row * count], count,
                  &result.As<float>()[row * channels + first]);
    }
  }
  return result;
}

}  // namespace

bool IsLargeWeights(const Node& node) {
  return IsPacked(node) && ElementCount(node.shape) > kMostKeptWeights;
}

Tensor EvaluateWithLargeWeights(const Graph& graph, const Node& node,
                                std::span<const Tensor* const> operands,
                                const Interpreter::Observer& observer) {
  if (node.Is<op::Gather>() && operands[0] == nullptr && operands[1] != nullptr) {
    if (auto rows = LookUpRows(graph, node, *operands[1], observer)) return *std::move(rows);
  }
  const auto* conv = node.As<op::Conv>();
  if ((node.Is<op::MatMul>() || (conv != nullptr && conv->groups == 1)) && operands[0] != nullptr &&
      operands[1] == nullptr) {
    if (auto sums = MultiplyInStrips(graph, node, *operands[0], observer)) return *std::move(sums);
  }
  std::vector<Tensor> unpacked(operands.size());
  std::vector<const Tensor*> whole(operands.begin(), operands.end());
  for (size_t i = 0; i < whole.size(); ++i) {
    if (whole[i] != nullptr) continue;
    const Node& weights = graph[node.operands[i]];
    unpacked[i] = Unpack(graph, weights);
    if (observer) observer(weights, unpacked[i]);
    whole[i] = &unpacked[i];
  }
  return EvaluateNode(graph, node, whole);
}

}  // namespace kiln
