// Along one axis, inputs d0 to d3 and weights g0 to g2 give
//   m0 = (d0 - d2) g0                    m1 = (d1 + d2) (g0 + g1 + g2) / 2
//   m2 = (d2 - d1) (g0 - g1 + g2) / 2    m3 = (d3 - d1) g2
// and the two outputs are m0 + m1 + m2 and m1 - m2 + m3.
#include "compiler/passes/winograd.h"

#include <array>
#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int64_t kPoints = 4;
// A model's transformed weights are held in memory. A layer's transformed inputs and products take
// half of the smallest buffer that a device may have.
constexpr int64_t kMostTransformedWeights = int64_t{1} << 25;
constexpr int64_t kMostTransformedValues = int64_t{1} << 24;

// [4, 4, batch, tiles down, tiles across, channels]
Shape PointsOf(const Shape& result, int64_t channels) {
  return {kPoints, kPoints, result[0], DivideUp(result[1], 2), DivideUp(result[2], 2), channels};
}

bool SavesTime(const Shape& result, int64_t depth, const WinogradPrices& prices) {
  const auto count = [](const Shape& shape) { return static_cast<double>(ElementCount(shape)); };
  const double values = count(PointsOf(result, depth + result[3]));
  const double saved =
      (9 * count(result) - count(PointsOf(result, result[3]))) * static_cast<double>(depth);
  const double bytes = sizeof(float) * (2 * values + 7 * count({depth, result[3]}));
  return values <= kMostTransformedValues &&
         saved * prices.multiply_add_us > bytes * prices.byte_us + 2 * prices.launch_us;
}

// Puts the points of each tile, and then the tiles, in the place of an axis. `finish` does the same
// to later axes.
NodeId TransformInputs(GraphBuilder& b, NodeId x, int axis, int64_t tiles,
                       absl::FunctionRef<NodeId(NodeId)> finish) {
  const auto take = [&](const std::array<int64_t, kPoints>& offsets) {
    Ints positions;
    for (const int64_t offset : offsets) {
      for (int64_t tile = 0; tile < tiles; ++tile) positions.push_back(2 * tile + offset);
    }
    return finish(b.Gather(x, b.Integers(positions, {kPoints, tiles}), axis));
  };
  const NodeId first = take({0, 1, 2, 3});
  const NodeId second = take({2, 2, 1, 1});
  Shape along(b.rank(first), 1);
  along[axis] = kPoints;
  return Add(b, first, Mul(b, second, b.Floats({-1, 1, -1, -1}, along)));
}

// From [3, 3, depth, columns] to [16, depth, columns].
NodeId TransformWeights(GraphBuilder& b, NodeId weights) {
  const Shape shape = b.shape(weights);
  const NodeId factors = b.Floats({1, 0, 0, 0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0, 0, 1}, {kPoints, 3});
  const NodeId rows = b.MatMul(factors, b.Reshape(b.Unpacked(weights), {3, -1}));
  const NodeId both = b.MatMul(factors, b.Reshape(rows, {kPoints, 3, -1}));
  return b.Reshape(both, {kPoints * kPoints, shape[2], shape[3]});
}

// Two outputs in the place of the points along an axis. `finish` does the same to another.
NodeId TransformProducts(GraphBuilder& b, NodeId x, int axis,
                         absl::FunctionRef<NodeId(NodeId)> finish) {
  std::array<NodeId, 3> terms;
  for (int i = 0; i < 3; ++i) terms[i] = finish(SliceAxis(b, x, axis, i, 2));
  Shape along(b.rank(x), 1);
  along[axis] = 2;
  return Add(b, Add(b, terms[0], Mul(b, terms[1], b.Floats({1, -1}, along))), terms[2]);
}

NodeId ByWinograd(GraphBuilder& b, const Site& site, const Window& window) {
  const auto as_it_is = [](NodeId x) { return x; };
  const Shape& result = site.node.shape;
  const int64_t depth = b.extent(site.operands[0], 3);
  const Shape points = PointsOf(result, result[3]);
  const Shape whole_tiles = {result[0], 2 * points[3], 2 * points[4], result[3]};
  const NodeId padded =
      b.Slice(site.operands[0], {0, -window.pad_before[0], -window.pad_before[1], 0}, {1, 1, 1, 1},
              {result[0], whole_tiles[1] + 2, whole_tiles[2] + 2, depth});
  const NodeId inputs = TransformInputs(b, padded, 1, points[3], [&](NodeId rows) {
    return TransformInputs(b, rows, 3, points[4], as_it_is);
  });
  const NodeId matrices =
      b.Reshape(b.Transpose(inputs, {1, 3, 0, 2, 4, 5}), {kPoints * kPoints, -1, depth});
  const NodeId products =
      b.Reshape(b.MatMul(matrices, TransformWeights(b, site.operands[1])), points);
  const NodeId tiles = TransformProducts(
      b, products, 0, [&](NodeId rows) { return TransformProducts(b, rows, 1, as_it_is); });
  const NodeId image = b.Reshape(b.Transpose(tiles, {2, 3, 0, 4, 1, 5}), whole_tiles);
  return b.Slice(image, {0, 0, 0, 0}, {1, 1, 1, 1}, result);
}

}  // namespace

absl::StatusOr<Graph> ApplyWinograd(Graph graph, const WinogradPrices& prices) {
  std::vector<bool> is_chosen(graph.size());
  int64_t weights_left = kMostTransformedWeights;
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes()[index];
    const auto* conv = node.As<op::Conv>();
    if (conv == nullptr || conv->groups != 1 || node.type != ValueType::kFloat) continue;
    const Node& weights = graph[node.operands[1]];
    const Window& window = conv->window;
    const int64_t transformed = ElementCount(weights.shape) / 9 * kPoints * kPoints;
    is_chosen[index] = window.size == Ints{3, 3} && window.stride == Ints{1, 1} &&
                       window.dilation == Ints{1, 1} && weights.Is<op::Constant>() &&
                       !IsPacked(weights) && transformed <= weights_left &&
                       SavesTime(node.shape, weights.shape[2], prices);
    if (is_chosen[index]) weights_left -= transformed;
  }
  if (weights_left == kMostTransformedWeights) return graph;
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (!is_chosen[site.id.index]) return std::nullopt;
    return ByWinograd(b, site, site.node.As<op::Conv>()->window);
  });
}

}  // namespace kiln
