#include "compiler/lowering/sampling.h"

#include "compiler/graph/iota.h"
#include "compiler/lowering/math.h"

namespace kiln {
namespace {

// The least int for which the weights of the keys up to it reach the target, or else the greatest.
// Keys are not negative. Each round settles some of its bits, so nothing has to be sorted.
NodeId LeastLimit(GraphBuilder& b, NodeId keys, NodeId weights, NodeId target) {
  constexpr int kBitsInRound = 4;
  NodeId limit = b.Integers({0}, {1, 1});
  for (int shift = 32 - kBitsInRound; shift >= 0; shift -= kBitsInRound) {
    const int64_t digits = int64_t{1} << std::min(kBitsInRound, 31 - shift);
    // The least number that begins with each digit. As tables, these give all rounds one kernel.
    Ints starts = AxisRange(0, digits);
    for (int64_t& start : starts) start <<= shift;
    const NodeId ends = Sub(b, b.Integers({starts.begin() + 1, starts.end()}, {digits - 1, 1}), 1);
    const NodeId candidates = Add(b, limit, ends);
    const NodeId totals = Sum(b, Select(b, LessEqual(b, keys, candidates), weights, 0), {1});
    const NodeId too_low = Sum(b, Cast(b, Less(b, totals, target), ValueType::kInt), {0});
    limit = Add(b, limit, b.Gather(b.Integers(starts, {digits}), too_low, 0));
  }
  return limit;
}

}  // namespace

NodeId SampleToken(GraphBuilder& b, NodeId logits, const SamplingParameters& parameters) {
  const auto count = static_cast<double>(b.extent(logits, 1));
  const NodeId gaps = Abs(b, Sub(b, b.Reduce(ScalarOp::kMax, logits, {1}), logits));
  // Floats that are not negative are ordered as their bits are.
  const NodeId keys = Unary(b, ScalarOp::kFloatBits, gaps);
  NodeId weights = Exp(b, Neg(b, Div(b, gaps, parameters.temperature)));
  const auto keep = [&](NodeId measure, NodeId target) {
    weights = Select(b, LessEqual(b, keys, LeastLimit(b, keys, measure, target)), weights, 0);
  };
  keep(b.Scalar(1), Select(b, Less(b, parameters.top_k, 1), count, parameters.top_k));
  keep(weights, Mul(b, Sum(b, weights, {1}), parameters.top_p));

  const NodeId positions = Iota(b, b.extent(logits, 1), 1, 2);
  const NodeId has_weight = Greater(b, weights, 0);
  const NodeId mark = Mul(b, Sum(b, weights, {1}), parameters.draw);
  const NodeId is_past = And(b, has_weight, Greater(b, CumSum(b, weights, 1), mark));
  const NodeId first = b.Reduce(ScalarOp::kMin, Select(b, is_past, positions, count), {1});
  // Rounding may leave the running sum short of the mark.
  return Min(b, first, b.Reduce(ScalarOp::kMax, Select(b, has_weight, positions, 0), {1}));
}

}  // namespace kiln
