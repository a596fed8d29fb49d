#include "compiler/lowering/random.h"

#include <numbers>

#include "compiler/graph/limits.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

constexpr int kPhiloxRounds = 10;
constexpr uint32_t kPhiloxMultiplier = 0xd256d193;
constexpr uint32_t kPhiloxKeyStep = 0x9e3779b9;

NodeId Word(GraphBuilder& b, uint32_t bits) { return b.Integers({static_cast<int32_t>(bits)}, {}); }

// The low 24 bits, as a fraction.
NodeId ToUnitInterval(GraphBuilder& b, NodeId word) {
  return Mul(b, Cast(b, Binary(b, ScalarOp::kAnd, word, 0xffffff), ValueType::kFloat), 0x1p-24);
}

std::array<NodeId, 2> DrawWords(GraphBuilder& b, const Shape& shape, uint32_t seed) {
  if (const absl::Status size = CheckShape(shape); !size.ok()) {
    return {b.Fail(size), b.Fail(size)};
  }
  const NodeId runs = b.State(ValueType::kInt, {});
  b.UpdateState(runs, Add(b, runs, 1));
  // Positions are put together from short lists, so that the plan does not hold one for each.
  NodeId positions = b.Scalar(0, ValueType::kInt);
  const int rank = static_cast<int>(shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    positions = Mul(b, positions, static_cast<double>(shape[axis]));
    positions = Add(b, positions, Iota(b, shape[axis], axis, rank));
  }
  const auto call = static_cast<uint32_t>(runs.index);
  return Philox(b, {runs, positions}, seed * kPhiloxMultiplier + call);
}

}  // namespace

std::array<NodeId, 2> Philox(GraphBuilder& b, std::array<NodeId, 2> counter, uint32_t key) {
  const NodeId multiplier = Word(b, kPhiloxMultiplier);
  for (int round = 0; round < kPhiloxRounds; ++round, key += kPhiloxKeyStep) {
    const NodeId high = Binary(b, ScalarOp::kMulHigh, counter[0], multiplier);
    const NodeId keyed = Binary(b, ScalarOp::kXor, high, Word(b, key));
    counter = {Binary(b, ScalarOp::kXor, keyed, counter[1]), Mul(b, counter[0], multiplier)};
  }
  return counter;
}

NodeId RandomUniform(GraphBuilder& b, const Shape& shape, uint32_t seed) {
  return ToUnitInterval(b, DrawWords(b, shape, seed)[0]);
}

// Box and Muller's way. Drivers' cosines are best from -pi to pi, and their logarithms of numbers
// near 1 may have the wrong sign.
NodeId RandomNormal(GraphBuilder& b, const Shape& shape, uint32_t seed) {
  const auto [first, second] = DrawWords(b, shape, seed);
  const NodeId logarithm = Log(b, Sub(b, 1, ToUnitInterval(b, first)));
  const NodeId radius = Sqrt(b, Relu(b, Mul(b, logarithm, -2)));
  const NodeId angle = Mul(b, Sub(b, ToUnitInterval(b, second), 0.5), 2 * std::numbers::pi);
  return Mul(b, radius, Unary(b, ScalarOp::kCos, angle));
}

// Gumbel's way: the largest logit after noise is added. It never draws a logit of minus infinity.
NodeId RandomCategories(GraphBuilder& b, NodeId logits, int64_t count, uint32_t seed) {
  const NodeId uniform = RandomUniform(b, {b.extent(logits, 0), count, b.extent(logits, 1)}, seed);
  const NodeId waits = Neg(b, Unary(b, ScalarOp::kLog1p, Neg(b, Max(b, uniform, 0x1p-25))));
  const NodeId noise = Log(b, waits);
  return Squeeze(b, ArgMax(b, Sub(b, Unsqueeze(b, logits, {1}), noise), 2), {2});
}

}  // namespace kiln
