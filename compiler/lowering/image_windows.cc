// The operators of image.h that slide a window.

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/shapes.h"

namespace kiln {
namespace {

int64_t CeilDiv(int64_t x, int64_t y) { return x > 0 ? (x + y - 1) / y : x / y; }

// Fills in the empty lists, and checks that arithmetic on the window's numbers is safe.
bool CompleteWindow(GraphBuilder& b, NodeId x, Window& window) {
  const int axes = b.rank(x) - 2;
  const auto complete = [&](Ints& list, int64_t fallback, int64_t least, const char* name) {
    if (list.empty()) list.assign(std::max(axes, 0), fallback);
    const auto in_range = [&](int64_t value) { return value >= least && value <= kMaxElements; };
    if (std::ssize(list) != axes || !std::ranges::all_of(list, in_range)) {
      b.Fail(absl::StrCat("the window's ", name, " ", ToString(list),
                          " is not valid for an input of shape ", ToString(b.shape(x))));
    }
  };
  complete(window.size, 0, 1, "size");
  complete(window.stride, 1, 1, "stride");
  complete(window.dilation, 1, 1, "dilation");
  complete(window.pad_before, 0, -kMaxElements, "padding");
  complete(window.pad_after, 0, -kMaxElements, "padding");
  return b.ok();
}

// Before and after an axis of that size.
std::array<Size, 2> SamePadding(GraphBuilder& b, const Size& size, const Window& window,
                                size_t axis, OddPadding odd) {
  const int64_t stride = window.stride[axis];
  const Size unreached = (size + (stride - 1)) % stride;
  const Size total = b.Compute(ScalarOp::kMax, Size(window.span(axis) - 1) - unreached, 0);
  const Size before = (total + (odd == OddPadding::kAfter ? 0 : 1)) / 2;
  return {before, total - before};
}

NodeId ConvOverFill(GraphBuilder& b, NodeId x, NodeId weights, Window window, int64_t groups,
                    NodeId fill) {
  if (SoleValue(b.node(fill)) != 0 && CompleteWindow(b, x, window)) {
    const auto take = [](Ints& spatial) {
      Ints all = std::exchange(spatial, {});
      all.insert(all.begin(), 0);
      all.push_back(0);
      return all;
    };
    const Ints before = take(window.pad_before);
    const Ints after = take(window.pad_after);
    if (std::ranges::max(before) > 0 || std::ranges::max(after) > 0) {
      x = PadWith(b, x, before, after, fill);
    }
  }
  return b.Conv(x, weights, window, groups);
}

// To the nearest int, with ties away from zero. The divisor is positive.
NodeId NearestQuotient(GraphBuilder& b, NodeId x, NodeId divisor) {
  divisor = Cast(b, divisor, ValueType::kInt);
  const NodeId half = Mul(b, Unary(b, ScalarOp::kSign, x), Div(b, divisor, 2));
  return Div(b, Add(b, x, half), divisor);
}

// How many taps count at each position of a bounded image: a pool of ones.
NodeId CountLiveTaps(GraphBuilder& b, NodeId x, Window window, const AveragePoolOptions& options) {
  Sizes sizes = b.sizes(x);
  sizes.front() = sizes.back() = 1;
  for (size_t i = 0; options.count_padding && i < window.size.size(); ++i) {
    const int64_t overhang = i < options.overhang.size() ? options.overhang[i] : 0;
    sizes[i + 1] = sizes[i + 1] + std::exchange(window.pad_before[i], 0) +
                   (std::exchange(window.pad_after[i], overhang) - overhang);
  }
  return Max(b, b.Pool(ScalarOp::kAdd, BroadcastToSizes(b, b.Scalar(1), sizes), window), 1);
}

// How many taps lie in [low, high) at each of the `positions` along a spatial axis, shaped to
// broadcast against the pooled tensor.
NodeId CountTaps(GraphBuilder& b, const Window& window, size_t axis, int64_t positions, int64_t low,
                 int64_t high) {
  if (window.pad_before[axis] == 0 && window.pad_after[axis] == 0) {
    return b.Scalar(static_cast<double>(window.size[axis]));
  }
  std::vector<float> counts(positions);
  for (int64_t p = 0; p < positions; ++p) {
    const int64_t origin = p * window.stride[axis] - window.pad_before[axis];
    const auto taps_below = [&](int64_t bound) {
      return std::clamp<int64_t>(CeilDiv(bound - origin, window.dilation[axis]), 0,
                                 window.size[axis]);
    };
    counts[p] = static_cast<float>(std::max<int64_t>(taps_below(high) - taps_below(low), 1));
  }
  if (positions > 0 && std::ranges::count(counts, counts[0]) == positions) counts.resize(1);
  Shape shape(window.size.size() + 2, 1);
  shape[axis + 1] = std::ssize(counts);
  return b.Floats(counts, shape);
}

bool CoversWholeImage(const Window& window, const Shape& shape) {
  for (size_t i = 0; i < window.size.size(); ++i) {
    if (window.size[i] != shape[i + 1] || window.dilation[i] != 1 || window.pad_before[i] != 0 ||
        window.pad_after[i] != 0) {
      return false;
    }
  }
  return true;
}

// Replaces `count` axes from `first` on by `extents`.
NodeId ReshapeAxes(GraphBuilder& b, NodeId x, int first, int count, const Shape& extents) {
  if (!b.ok()) return x;
  Shape shape = b.shape(x);
  const auto gap = shape.erase(shape.begin() + first, shape.begin() + first + count);
  shape.insert(gap, extents.begin(), extents.end());
  return b.Reshape(x, shape);
}

NodeId ExtendAxis(GraphBuilder& b, NodeId x, int axis, int64_t extent, double fill) {
  if (!b.ok()) return x;
  Shape shape = b.shape(x);
  shape[axis] = extent;
  return b.Slice(x, Ints(shape.size(), 0), Ints(shape.size(), 1), shape, fill);
}

// Writes a dilation out as zeros between the weights' taps.
NodeId SpreadTaps(GraphBuilder& b, NodeId weights, int axis, int64_t dilation, double zero) {
  const int64_t size = b.extent(weights, axis);
  weights = ExtendAxis(b, ReshapeAxes(b, weights, axis, 1, {size, 1}), axis + 1, dilation, zero);
  return ReshapeAxes(b, weights, axis, 2, {size * dilation});
}

// Output position q * stride + r is the sum over j of x[q - j] * weights[j * stride + r]. So each
// phase r is an ordinary convolution with every stride-th tap, taken backwards.
//
// Takes [window..., C, O / groups] to [taps..., C / groups, (groups, phases..., O / groups)].
NodeId PhaseWeights(GraphBuilder& b, NodeId weights, double zero, const Window& window,
                    int64_t groups) {
  const int axes = static_cast<int>(window.size.size());
  weights = ReshapeAxes(b, weights, axes, 1, {groups, b.extent(weights, axes) / groups});
  weights = MoveAxis(b, weights, axes, axes + 1);
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int64_t stride = window.stride[axis];
    if (stride > 1) {
      const int64_t taps = CeilDiv(window.span(axis), stride);
      if (window.dilation[axis] > 1) {
        weights = SpreadTaps(b, weights, axis, window.dilation[axis], zero);
      }
      weights = ExtendAxis(b, weights, axis, taps * stride, zero);
      weights = MoveAxis(b, ReshapeAxes(b, weights, axis, 1, {taps, stride}), axis + 1, -2);
      weights = ReshapeAxes(b, weights, axes + 2, 2, {stride * b.extent(weights, -1)});
    }
    weights = Reverse(b, weights, {axis});
  }
  return ReshapeAxes(b, weights, axes + 1, 2, {groups * b.extent(weights, -1)});
}

// Takes [batch, q..., (groups, phases..., O / groups)] to [batch, q * stride + phase..., O].
NodeId InterleavePhases(GraphBuilder& b, NodeId x, const Ints& strides, int64_t groups,
                        int64_t channels) {
  if (!b.ok()) return x;
  const int axes = static_cast<int>(strides.size());
  Shape result = b.shape(x);
  result.back() = channels;
  if (groups > 1) {
    x = ReshapeAxes(b, x, axes + 1, 1, {groups, ElementCount(strides), channels / groups});
    x = MoveAxis(b, x, axes + 1, axes + 2);
  }
  Shape split = result;
  split.insert(split.end() - 1, strides.begin(), strides.end());
  Ints permutation = {0};
  for (int axis = 1; axis <= axes; ++axis) {
    permutation.insert(permutation.end(), {axis, axis + axes});
    result[axis] *= strides[axis - 1];
  }
  permutation.push_back(2 * axes + 1);
  return b.Reshape(b.Transpose(b.Reshape(x, split), permutation), result);
}

// The convolution that computes the phases, and the part of their interleaving that is wanted.
struct PhasePlan {
  Window window;
  Ints start;
  Shape shape;
};

PhasePlan PlanPhases(const Shape& input, const Window& window, int64_t channels) {
  PhasePlan plan = {.start = Ints(input.size(), 0), .shape = input};
  plan.shape.back() = channels;
  for (size_t i = 0; i < window.size.size(); ++i) {
    const int64_t stride = window.stride[i];
    const int64_t last_input = input[i + 1] - 1;
    const int64_t reach = CeilDiv(window.span(i), stride) - 1;
    const int64_t begin = window.pad_before[i];
    const int64_t end = last_input * stride + window.span(i) - window.pad_after[i];
    // The range of q, widened where the convolution would otherwise have to crop its input.
    const int64_t first = std::min(-CeilDiv(-begin, stride), reach);
    const int64_t last = std::max(CeilDiv(end, stride) - 1, std::max(last_input, first));
    plan.window.dilation.push_back(stride == 1 ? window.dilation[i] : 1);
    plan.window.pad_before.push_back(reach - first);
    plan.window.pad_after.push_back(last - last_input);
    plan.start[i + 1] = begin - first * stride;
    plan.shape[i + 1] = end - begin;
  }
  return plan;
}

}  // namespace

Window WithSamePadding(GraphBuilder& b, NodeId x, Window window, OddPadding odd) {
  if (!CompleteWindow(b, x, window)) return window;
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Size size = b.size(x, static_cast<int64_t>(i) + 1);
    const auto [before, after] = SamePadding(b, size, window, i, odd);
    if (!before.is_constant()) b.RefuseUnknown("an extent that decides the padding in front of it");
    window.pad_before[i] = before.constant();
    // A smaller amount only drops what no window reaches.
    window.pad_after[i] =
        size.is_constant() ? after.constant() : window.span(i) - 1 - before.constant();
  }
  return window;
}

NodeId PaddedConv(GraphBuilder& b, NodeId x, NodeId weights, ConvGeometry geometry,
                  std::optional<NodeId> fill) {
  auto& [window, groups, same_padding] = geometry;
  if (!fill) fill = b.Scalar(0, b.type(x));
  if (window.size.empty() && b.rank(weights) > 2) {
    window.size = b.shape(weights);
    window.size.resize(window.size.size() - 2);
  }
  if (!same_padding) return ConvOverFill(b, x, weights, window, groups, *fill);
  if (!CompleteWindow(b, x, window)) return x;
  Sizes extra(b.rank(x));
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Size size = b.size(x, static_cast<int64_t>(i) + 1);
    const auto [before, after] = SamePadding(b, size, window, i, *same_padding);
    window.pad_before[i] = before.min();
    extra[i + 1] = before - before.min();
    window.pad_after[i] = size.is_constant() ? after.constant() : window.span(i) - 1 - before.min();
  }
  // Cells in front make up the rest, and the positions that they add at the end are dropped.
  const NodeId shifted = PadBySizes(b, x, extra, Sizes(extra.size()), PadMode::kConstant, *fill);
  NodeId result = ConvOverFill(b, shifted, weights, window, groups, *fill);
  for (int axis = 1; axis + 1 < b.rank(x); ++axis) {
    const int64_t stride = window.stride[axis - 1];
    result = b.WithSize(result, axis, (b.size(x, axis) + (stride - 1)) / stride);
  }
  return result;
}

NodeId AveragePool(GraphBuilder& b, NodeId x, Window window, const AveragePoolOptions& options) {
  if (!CompleteWindow(b, x, window)) return x;
  const Shape shape = b.shape(x);
  const size_t axes = window.size.size();
  const bool are_ints = b.type(x) == ValueType::kInt;
  if (b.IsBounded(x)) {
    const NodeId sum = b.Pool(ScalarOp::kAdd, x, window);
    const NodeId count = CountLiveTaps(b, x, window, options);
    return are_ints ? NearestQuotient(b, sum, count) : Div(b, sum, count);
  }
  if (!are_ints && CoversWholeImage(window, shape)) return Mean(b, x, AxisRange(1, b.rank(x) - 1));
  const NodeId sum = b.Pool(ScalarOp::kAdd, x, window);
  NodeId count = b.Scalar(1);
  for (size_t i = 0; i < axes && b.ok(); ++i) {
    int64_t low = 0;
    int64_t high = shape[i + 1];
    if (options.count_padding) {
      low -= window.pad_before[i];
      high += window.pad_after[i] - (i < options.overhang.size() ? options.overhang[i] : 0);
    }
    count = Mul(b, count, CountTaps(b, window, i, b.shape(sum)[i + 1], low, high));
  }
  return are_ints ? NearestQuotient(b, sum, count) : Mul(b, sum, Div(b, 1.0, count));
}

NodeId TransposedConv(GraphBuilder& b, NodeId x, NodeId weights, std::optional<NodeId> bias,
                      Window window, int64_t groups) {
  const auto convolve = [&](NodeId phase_weights, const ConvGeometry& geometry) {
    const NodeId phases = b.Conv(x, phase_weights, geometry.window, groups);
    if (!bias || !b.ok()) return phases;
    const int64_t outputs = b.extent(weights, -1);
    const NodeId per_group = b.Reshape(*bias, {groups, 1, outputs});
    const Shape per_phase = {groups, ElementCount(window.stride), outputs};
    return Add(b, phases, b.Reshape(BroadcastTo(b, per_group, per_phase), {-1}));
  };
  return TransposedConvBy(b, x, weights, 0, window, groups, convolve);
}

NodeId TransposedConvBy(GraphBuilder& b, NodeId x, NodeId weights, double zero, Window window,
                        int64_t groups, PhaseConv convolve) {
  const Shape input = b.shape(x);
  const Shape filter = b.shape(weights);
  if (input.size() < 3 || filter.size() != input.size() || filter.end()[-2] != input.back() ||
      groups < 1 || groups > input.back() || input.back() % groups != 0) {
    return b.Fail(absl::StrCat("a transposed convolution in ", groups,
                               " groups cannot apply weights ", ToString(filter), " to ",
                               ToString(input)));
  }
  const Ints size(filter.begin(), filter.end() - 2);
  if (!window.size.empty() && window.size != size) {
    return b.Fail(absl::StrCat("the window's size ", ToString(window.size),
                               " differs from the weights' ", ToString(size)));
  }
  window.size = size;
  if (!CompleteWindow(b, x, window)) return x;

  const int64_t channels = groups * filter.back();
  const PhasePlan plan = PlanPhases(input, window, channels);
  const NodeId phases =
      convolve(PhaseWeights(b, weights, zero, window, groups), {plan.window, groups});
  const NodeId whole = InterleavePhases(b, phases, window.stride, groups, channels);
  return b.Slice(whole, plan.start, Ints(input.size(), 1), plan.shape);
}

}  // namespace kiln
