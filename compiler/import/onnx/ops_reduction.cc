// Operators that combine the elements along some axes.
#include <limits>

#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"

namespace kiln::onnx {
namespace {

using enum ScalarOp;

// The axes keep extent 1.
using Reduction = NodeId (*)(GraphBuilder& b, NodeId x, const Ints& axes);

NodeId ProductAlong(GraphBuilder& b, NodeId x, const Ints& axes) { return b.Reduce(kMul, x, axes); }

NodeId SumOfSizes(GraphBuilder& b, NodeId x, const Ints& axes) { return Sum(b, Abs(b, x), axes); }

NodeId SumOfSquares(GraphBuilder& b, NodeId x, const Ints& axes) {
  return Sum(b, Square(b, x), axes);
}

NodeId Norm(GraphBuilder& b, NodeId x, const Ints& axes) {
  return Sqrt(b, SumOfSquares(b, AsReal(b, x), axes));
}

NodeId LogSum(GraphBuilder& b, NodeId x, const Ints& axes) {
  return Log(b, Sum(b, AsReal(b, x), axes));
}

NodeId LogSumExp(GraphBuilder& b, NodeId x, const Ints& axes) {
  x = AsReal(b, x);
  const NodeId largest = b.Reduce(kMax, x, axes);
  // Shifting by an infinity would make NaNs.
  const NodeId is_finite = LessEqual(b, Abs(b, largest), std::numeric_limits<float>::max());
  const NodeId shift = Select(b, is_finite, largest, 0);
  return Add(b, LogSum(b, Exp(b, Sub(b, x, shift)), axes), shift);
}

template <ScalarOp kOp>
NodeId Extreme(GraphBuilder& b, NodeId x, const Ints& axes) {
  if (b.type(x) != ValueType::kBool) return b.Reduce(kOp, x, axes);
  return Greater(b, b.Reduce(kOp, Cast(b, x, ValueType::kInt), axes), 0);
}

NodeId DropUnlessKept(GraphBuilder& b, Call& call, NodeId reduced, const Ints& axes) {
  return call.Flag("keepdims", true) ? reduced : Squeeze(b, reduced, axes);
}

template <Reduction kReduction>
NodeId LowerReduce(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  Ints axes = call.List("axes", 1).value_or(Ints{});
  if (!call.Flag("noop_with_empty_axes") && axes.empty()) axes = AxisRange(0, b.rank(x));
  NodeId result = kReduction(b, x, axes);
  if (IsInteger(b.type(result)) && ElementCount(b.shape(x)) == 0) {
    // The extreme of nothing is the end of the type's range.
    const QuantizedRange range = RangeOf(call.type(0));
    result = Clamp(b, result, static_cast<double>(range.min), static_cast<double>(range.max));
  }
  return DropUnlessKept(b, call, Cast(b, result, call.type(0)), axes);
}

template <NodeId (*kFunction)(GraphBuilder&, NodeId, int64_t, Tie)>
NodeId LowerArgExtreme(GraphBuilder& b, Call& call) {
  const int64_t axis = call.Int("axis", 0);
  const Tie tie = call.Flag("select_last_index") ? Tie::kLast : Tie::kFirst;
  const NodeId positions = kFunction(b, call.Input(0), axis, tie);
  return call.Typed(DropUnlessKept(b, call, positions, {axis}), DataType::kInt64);
}

template <NodeId (*kScan)(GraphBuilder&, NodeId, int64_t, ScanOptions)>
NodeId LowerCumulative(GraphBuilder& b, Call& call) {
  const int64_t axis = call.ConstantInt(1, "the axis");
  const ScanOptions options = {call.Flag("exclusive"), call.Flag("reverse")};
  return kScan(b, call.Input(0), axis, options);
}

}  // namespace

OperatorTable ReductionOperators() {
  return {
      {"ArgMax", LowerArgExtreme<ArgMax>},       {"ArgMin", LowerArgExtreme<ArgMin>},
      {"CumProd", LowerCumulative<CumProd>},     {"CumSum", LowerCumulative<CumSum>},
      {"ReduceL1", LowerReduce<SumOfSizes>},     {"ReduceL2", LowerReduce<Norm>},
      {"ReduceLogSum", LowerReduce<LogSum>},     {"ReduceLogSumExp", LowerReduce<LogSumExp>},
      {"ReduceMax", LowerReduce<Extreme<kMax>>}, {"ReduceMean", LowerReduce<Mean>},
      {"ReduceMin", LowerReduce<Extreme<kMin>>}, {"ReduceProd", LowerReduce<ProductAlong>},
      {"ReduceSum", LowerReduce<Sum>},           {"ReduceSumSquare", LowerReduce<SumOfSquares>},
  };
}

}  // namespace kiln::onnx
