// Losses of classifiers, which also score a text under a language model.
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

enum class LossReduction : uint8_t { kMean, kSum, kNone };

// The classes lie along the second axis. Input 1 names the right ones, and input 2 weighs them.
NodeId NegativeLogLikelihood(GraphBuilder& b, Call& call, NodeId log_probabilities) {
  using enum LossReduction;
  NodeId targets = call.Input(1);
  NodeId counts = b.Filled(1, ValueType::kBool, b.shape(targets));
  if (call.Has("ignore_index")) {
    counts = NotEqual(b, targets, static_cast<double>(call.Int("ignore_index")));
    targets = Select(b, counts, targets, 0);
  }
  const NodeId picked =
      GatherElements(b, log_probabilities, Unsqueeze(b, targets, {1}), 1, Indices::kFromStart);
  const NodeId weights = call.Has(2)
                             ? Gather(b, call.InputOfRank(2, 1, 1), targets, 0, Indices::kFromStart)
                             : b.Scalar(1, b.type(picked));
  const NodeId losses = Select(b, counts, Mul(b, Neg(b, Squeeze(b, picked, {1})), weights), 0);

  const auto reduction =
      call.Choice<LossReduction>("reduction", {{"mean", kMean}, {"sum", kSum}, {"none", kNone}});
  if (reduction == kNone) return losses;
  const auto total = [&](NodeId x) { return b.Reshape(Sum(b, x, AxisRange(0, b.rank(x))), {}); };
  const NodeId sum = total(losses);
  return reduction == kSum ? sum : Div(b, sum, total(Select(b, counts, weights, 0)));
}

NodeId LowerNegativeLogLikelihoodLoss(GraphBuilder& b, Call& call) {
  return NegativeLogLikelihood(b, call, call.InputOfRank(0, 2, kMaxRank));
}

NodeId LowerSoftmaxCrossEntropyLoss(GraphBuilder& b, Call& call) {
  const NodeId log_probabilities = LogSoftmax(b, call.InputOfRank(0, 2, kMaxRank), 1);
  call.SetOutput(1, log_probabilities);
  return NegativeLogLikelihood(b, call, log_probabilities);
}

}  // namespace

OperatorTable LossOperators() {
  return {
      {"NegativeLogLikelihoodLoss", LowerNegativeLogLikelihoodLoss},
      {"SoftmaxCrossEntropyLoss", LowerSoftmaxCrossEntropyLoss},
  };
}

}  // namespace kiln::onnx
