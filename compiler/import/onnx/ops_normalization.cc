// Normalisations. Statistics are computed in f32, whatever stash_type asks for.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

struct Moments {
  NodeId mean, centered, variance;
};

Moments MomentsOf(GraphBuilder& b, NodeId x, const Ints& axes) {
  const NodeId mean = Mean(b, x, axes);
  const NodeId centered = Sub(b, x, mean);
  return {mean, centered, Mean(b, Square(b, centered), axes)};
}

NodeId InverseDeviation(GraphBuilder& b, Call& call, NodeId variance) {
  call.IgnoreAttribute("stash_type");
  return Rsqrt(b, Add(b, variance, call.Float("epsilon", 1e-5F)));
}

NodeId Standardize(GraphBuilder& b, Call& call, NodeId x, const Ints& axes) {
  const Moments moments = MomentsOf(b, x, axes);
  return Mul(b, moments.centered, InverseDeviation(b, call, moments.variance));
}

NodeId ChannelParameter(GraphBuilder& b, Call& call, int input, NodeId x) {
  return AlignWithAxis(b, call.Input(input), x, std::min(b.rank(x) - 1, 1));
}

// Applies inputs 1 and 2 along the second axis.
NodeId ScaleAndShiftChannels(GraphBuilder& b, Call& call, NodeId x) {
  const NodeId scaled = Mul(b, x, ChannelParameter(b, call, 1, x));
  return Add(b, scaled, ChannelParameter(b, call, 2, x));
}

// Normalises by the batch's own statistics, and blends them into the running ones.
NodeId TrainBatchNormalization(GraphBuilder& b, Call& call, NodeId x) {
  Ints axes = AxisRange(0, b.rank(x));
  std::erase(axes, 1);
  const Moments moments = MomentsOf(b, x, axes);
  const double momentum = call.Float("momentum", 0.9F);
  const auto update = [&](int output, int input, NodeId current) {
    const NodeId kept = Mul(b, call.Input(input), momentum);
    const NodeId added = Mul(b, b.Reshape(current, b.shape(kept)), 1 - momentum);
    call.SetOutput(output, Add(b, kept, added), call.type(input));
  };
  update(1, 3, moments.mean);
  update(2, 4, moments.variance);
  const NodeId normalized = Mul(b, moments.centered, InverseDeviation(b, call, moments.variance));
  return ScaleAndShiftChannels(b, call, normalized);
}

NodeId LowerBatchNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  if (call.Flag("training_mode")) return TrainBatchNormalization(b, call, x);
  // With `spatial` off the parameters have more axes, which broadcasting covers.
  for (const char* name : {"is_test", "momentum", "spatial"}) call.IgnoreAttribute(name);
  const NodeId inverse = InverseDeviation(b, call, ChannelParameter(b, call, 4, x));
  const NodeId scale = Mul(b, ChannelParameter(b, call, 1, x), inverse);
  const NodeId scaled_mean = Mul(b, ChannelParameter(b, call, 3, x), scale);
  const NodeId shift = Sub(b, ChannelParameter(b, call, 2, x), scaled_mean);
  return Add(b, Mul(b, x, scale), shift);
}

NodeId LowerInstanceNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 2, kMaxModelRank);
  return ScaleAndShiftChannels(b, call, Standardize(b, call, x, AxisRange(2, b.rank(x))));
}

// Opset 18 has a scale and a bias per group, and opset 21 per channel.
NodeId LowerGroupNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 2, kMaxModelRank);
  const int64_t groups = call.Int("num_groups");
  const int64_t channels = b.extent(x, 1);
  if (!b.size(x, 1).is_constant()) return b.RefuseUnknown("the number of channels");
  if (!b.ok() || groups < 1 || channels % groups != 0) {
    return b.Fail(absl::StrCat(channels, " channels do not divide into ", groups, " groups"));
  }
  Shape grouped = b.shape(x);
  grouped[1] = channels / groups;
  grouped.insert(grouped.begin() + 1, groups);
  const NodeId normalized =
      Standardize(b, call, b.Reshape(x, grouped), AxisRange(2, std::ssize(grouped)));
  const bool per_group = ElementCount(call.InputShape(1)) != channels;
  const NodeId result =
      ScaleAndShiftChannels(b, call, per_group ? normalized : b.Reshape(normalized, b.shape(x)));
  return b.Reshape(result, b.shape(x));
}

Ints TrailingAxes(GraphBuilder& b, Call& call, NodeId x) {
  return AxisRange(b.Axis(call.Int("axis", -1), b.rank(x)), b.rank(x));
}

NodeId LowerLayerNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Moments moments = MomentsOf(b, x, TrailingAxes(b, call, x));
  const NodeId inverse = InverseDeviation(b, call, moments.variance);
  if (call.Wants(1) || call.Wants(2)) {
    const DataType stashed = call.Type("stash_type", DataType::kFloat32);
    call.SetOutput(1, moments.mean, stashed);
    call.SetOutput(2, inverse, stashed);
  }
  const NodeId normalized = Mul(b, moments.centered, inverse);
  const NodeId scaled = Mul(b, normalized, call.Input(1));
  return call.Has(2) ? Add(b, scaled, call.Input(2)) : scaled;
}

NodeId LowerRmsNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = TrailingAxes(b, call, x);
  const NodeId normalized = Mul(b, x, InverseDeviation(b, call, Mean(b, Square(b, x), axes)));
  const NodeId scaled = Mul(b, normalized, call.Input(1));
  return call.Typed(scaled, call.type(1));
}

NodeId LowerMeanVarianceNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = call.Has("axes") ? call.IntList("axes") : Ints{0, 2, 3};
  const Moments moments = MomentsOf(b, x, axes.empty() ? AxisRange(0, b.rank(x)) : axes);
  const double epsilon = call.Float("epsilon", 1e-9F);
  return Div(b, moments.centered, Add(b, Sqrt(b, moments.variance), epsilon));
}

NodeId LowerLpNormalization(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  const Ints axes = {call.Int("axis", -1)};
  const int64_t p = call.Int("p", 2);
  if (p != 1 && p != 2) return b.Fail("p must be 1 or 2");
  const NodeId norm = p == 1 ? Sum(b, Abs(b, x), axes) : Sqrt(b, Sum(b, Square(b, x), axes));
  return Div(b, x, Select(b, Equal(b, norm, 0), 1, norm));
}

// Neighbouring channels are shifted views, so that the whole operator is elementwise.
NodeId LowerLrn(GraphBuilder& b, Call& call) {
  const NodeId x = call.InputOfRank(0, 2, kMaxModelRank);
  const int64_t size = call.Int("size");
  if (!b.ok() || size < 1) return b.Fail("the size must be positive");
  const int64_t reach = b.extent(x, 1) - 1;
  NodeId sum = Square(b, x);
  Ints start(b.rank(x), 0);
  for (start[1] = -std::min((size - 1) / 2, reach); start[1] <= std::min(size / 2, reach) && b.ok();
       ++start[1]) {
    if (start[1] != 0)
      sum = Add(b, sum, Square(b, b.Slice(x, start, Ints(start.size(), 1), b.shape(x))));
  }
  const double weight = call.Float("alpha", 1e-4F) / static_cast<double>(size);
  const NodeId base = Add(b, Mul(b, sum, weight), call.Float("bias", 1));
  return Mul(b, x, Binary(b, ScalarOp::kPow, base, -call.Float("beta", 0.75F)));
}

}  // namespace

OperatorTable NormalizationOperators() {
  return {
      {"BatchNormalization", LowerBatchNormalization},
      {"GroupNormalization", LowerGroupNormalization},
      {"InstanceNormalization", LowerInstanceNormalization},
      {"LRN", LowerLrn},
      {"LayerNormalization", LowerLayerNormalization},
      {"LpNormalization", LowerLpNormalization},
      {"MeanVarianceNormalization", LowerMeanVarianceNormalization},
      {"RMSNormalization", LowerRmsNormalization},
      // ONNX Runtime's name for it, which it writes without a domain.
      {"SimplifiedLayerNormalization", LowerRmsNormalization},
  };
}

}  // namespace kiln::onnx
