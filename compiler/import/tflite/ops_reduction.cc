// Operators that combine values along axes.

#include <algorithm>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::tflite {
namespace {

using enum ScalarOp;

constexpr double kL2Epsilon = 1e-6;

template <NodeId (*kReduce)(GraphBuilder&, NodeId, const Ints&)>
Outputs Reduction(GraphBuilder& b, const Operator& op) {
  const Ints axes = ReducedAxes(b, op);
  const NodeId result = kReduce(b, op.Input(0), axes);
  return {op.Options<fb::ReducerOptions>().keep_dims() ? result : Squeeze(b, result, axes)};
}

template <ScalarOp kOp>
NodeId Combine(GraphBuilder& b, NodeId x, const Ints& axes) {
  return b.Reduce(kOp, x, axes);
}

NodeId Any(GraphBuilder& b, NodeId x, const Ints& axes) {
  return Greater(b, b.Reduce(kMax, Cast(b, x, ValueType::kInt), axes), 0);
}

NodeId All(GraphBuilder& b, NodeId x, const Ints& axes) {
  return Greater(b, b.Reduce(kMin, Cast(b, x, ValueType::kInt), axes), 0);
}

template <NodeId (*kFind)(GraphBuilder&, NodeId, int64_t, Tie)>
Outputs PositionOf(GraphBuilder& b, const Operator& op) {
  const int64_t axis = op.ConstantInts(1, "the axis", 1)[0];
  return {Squeeze(b, kFind(b, op.Input(0), axis, Tie::kFirst), {axis})};
}

Outputs ScaledSoftmax(GraphBuilder& b, const Operator& op) {
  const float beta = op.Options<fb::SoftmaxOptions>().beta();
  const NodeId logits = beta == 1 ? op.Input(0) : Mul(b, op.Input(0), beta);
  return {Softmax(b, HideFutureTokens(b, logits), -1)};
}

Outputs LogSoftmaxOfRows(GraphBuilder& b, const Operator& op) {
  return {LogSoftmax(b, op.Input(0), -1)};
}

Outputs L2Normalization(GraphBuilder& b, const Operator& op) {
  return {L2Normalize(b, op.Input(0), {-1}, kL2Epsilon)};
}

// Divides by a power of the sum of squares over neighbouring channels.
Outputs LocalResponseNormalization(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::LocalResponseNormalizationOptions>();
  const NodeId x = op.Input(0);
  const int64_t channels = b.extent(x, -1);
  const int64_t radius = std::min<int64_t>(options.radius(), channels);
  const Window window = {.size = {2 * radius + 1}, .pad_before = {radius}, .pad_after = {radius}};
  const NodeId squares = b.Reshape(Square(b, x), {-1, channels, 1});
  const NodeId sums = b.Reshape(b.Pool(kAdd, squares, window), b.shape(x));
  const NodeId base = Add(b, Mul(b, sums, options.alpha()), options.bias());
  return {Mul(b, x, Binary(b, kPow, base, -options.beta()))};
}

Outputs RunningSum(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::CumsumOptions>();
  const int64_t axis = op.ConstantInts(1, "the axis", 1)[0];
  return {CumSum(b, op.Input(0), axis,
                 {.exclusive = options.exclusive(), .reverse = options.reverse()})};
}

constexpr OperatorRule kReductionRules[] = {
    {"ARG_MAX", PositionOf<ArgMax>},
    {"ARG_MIN", PositionOf<ArgMin>},
    {"CUMSUM", RunningSum},
    {"L2_NORMALIZATION", L2Normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", LocalResponseNormalization},
    {"LOG_SOFTMAX", LogSoftmaxOfRows},
    {"MEAN", Reduction<Mean>},
    {"REDUCE_ALL", Reduction<All>},
    {"REDUCE_ANY", Reduction<Any>},
    {"REDUCE_MAX", Reduction<Combine<kMax>>, Results::kMoved},
    {"REDUCE_MIN", Reduction<Combine<kMin>>, Results::kMoved},
    {"REDUCE_PROD", Reduction<Combine<kMul>>},
    {"SOFTMAX", ScaledSoftmax},
    {"SUM", Reduction<Sum>},
};

}  // namespace

std::span<const OperatorRule> ReductionRules() { return kReductionRules; }

}  // namespace kiln::tflite
