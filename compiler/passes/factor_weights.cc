// Importers hand over quantised weights as real numbers, however the model wrote them. Their steps
// are found again here, once for every format and operator.
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/byte_weights.h"
#include "compiler/lowering/math.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int kMostSteps = 255;
// A weight and the largest of its channel are each rounded once, by at most 2^-24.
constexpr double kRoundingError = 0x1p-22;
// Smaller weights would save less than their scales cost.
constexpr size_t kFewestWeights = 128;
constexpr size_t kFewestPerChannel = 4;

// Constants whose product is the weights.
struct Factors {
  NodeId whole_numbers;
  NodeId scales;
};

bool IsWhole(double x) { return std::fabs(x - std::rint(x)) <= kRoundingError * std::fabs(x); }

// The largest number of which each weight is a multiple, at most kMostSteps times.
std::optional<double> CommonStep(const std::vector<float>& channel) {
  double largest = 0;
  for (const float weight : channel) largest = std::max<double>(largest, std::fabs(weight));
  for (int steps = 1; steps <= kMostSteps; ++steps) {
    const double step = largest == 0 ? 1 : largest / steps;
    if (std::ranges::all_of(channel, [&](float weight) { return IsWhole(weight / step); }))
      return step;
  }
  return std::nullopt;
}

// One step per channel. Ordinary float weights fail at their first channel.
std::optional<std::vector<float>> ChannelSteps(std::span<const float> weights, size_t channels) {
  std::vector<float> steps;
  std::vector<float> channel(weights.size() / channels);
  for (size_t c = 0; c < channels; ++c) {
    for (size_t i = 0; i < channel.size(); ++i) channel[i] = weights[i * channels + c];
    const std::optional<double> step = CommonStep(channel);
    if (!step || !std::isnormal(static_cast<float>(*step))) return std::nullopt;
    steps.push_back(static_cast<float>(*step));
  }
  return steps;
}

std::optional<Factors> Factor(GraphBuilder& b, NodeId constant) {
  const std::span<const float> weights = b.ConstantValue(constant)->As<float>();
  const int64_t channels = b.extent(constant, -1);
  if (weights.size() < std::max(kFewestWeights, kFewestPerChannel * channels) ||
      ByteOffset(weights)) {
    return std::nullopt;
  }
  const std::optional<std::vector<float>> steps = ChannelSteps(weights, channels);
  if (!steps) return std::nullopt;
  Tensor whole = Tensor::Zeros(DataType::kFloat32, b.shape(constant));
  const std::span<float> numbers = whole.As<float>();
  for (size_t row = 0; row < numbers.size(); row += channels) {
    for (int64_t c = 0; c < channels; ++c)
      numbers[row + c] = std::rint(weights[row + c] / (*steps)[c]);
  }
  if (!ByteOffset(numbers)) return std::nullopt;
  return Factors{b.Constant(std::move(whole)), b.Floats(*steps, {channels})};
}

}  // namespace

absl::StatusOr<Graph> FactorQuantizedWeights(Graph graph) {
  absl::flat_hash_map<int32_t, std::optional<Factors>> known;
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (!site.node.Is<op::Conv, op::MatMul>()) return std::nullopt;
    const NodeId weights = site.operands[1];
    if (b.ConstantValue(weights) == nullptr) return std::nullopt;
    const auto [entry, is_new] = known.try_emplace(weights.index);
    std::optional<Factors>& factors = entry->second;
    if (is_new) factors = Factor(b, weights);
    if (!factors) return std::nullopt;
    return Mul(b, b.Copy(site.node, {site.operands[0], factors->whole_numbers}), factors->scales);
  });
}

}  // namespace kiln
