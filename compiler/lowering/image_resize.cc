// Resize of image.h: interpolation at positions that are known when compiling.

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

// Beyond this many inputs per output, axes are resized one after another.
constexpr int64_t kMaxInlinedCorners = 64;
constexpr double kMaxTableEntries = 1 << 24;

// For each position of the result along one axis, a cell of the input and its weight.
struct Tap {
  Ints cells;
  std::vector<float> weights;
};

struct AxisFilter {
  int axis = 0;
  std::vector<Tap> taps;
  // 1 where the position lies inside the input.
  Ints inside;
  // Of the axis, before and after.
  Size from, to;
};

// Maps positions of the result to positions of the input, along one axis.
class AxisMapping {
 public:
  AxisMapping(int64_t input_extent, const ResizeAxis& axis, const ResizeOptions& options)
      : from_(static_cast<double>(input_extent)),
        to_(static_cast<double>(axis.extent)),
        axis_(axis),
        options_(options) {}

  double scale() const { return axis_.scale.value_or(to_ / from_); }

  double Position(double i) const {
    switch (options_.coordinates) {
      case CoordinateMode::kAsymmetric:
        return Unscale(i);
      case CoordinateMode::kHalfPixel:
        return Unscale(i + 0.5) - 0.5;
      case CoordinateMode::kHalfPixelSymmetric:
        return (from_ - Unscale(to_)) / 2 + Unscale(i + 0.5) - 0.5;
      case CoordinateMode::kPytorchHalfPixel:
        return to_ > 1 ? Unscale(i + 0.5) - 0.5 : 0;
      case CoordinateMode::kHalfPixelForNearest:
        return Unscale(i + 0.5);
      case CoordinateMode::kAlignCorners:
        return to_ > 1 ? FusionRange(i, from_ - 1, to_ - 1) : 0;
      case CoordinateMode::kAlignCornersForNearest:
        return to_ > 1 ? FusionRange(i + 0.5, from_ - 1, to_ - 1) : Unscale(i + 0.5);
      case CoordinateMode::kCropAndResize:
        return std::lerp(axis_.crop_start, axis_.crop_end, to_ > 1 ? i / (to_ - 1) : 0.5) *
               (from_ - 1);
    }
    return 0;
  }

 private:
  double Unscale(double i) const {
    return axis_.scale ? i / *axis_.scale : FusionRange(i, from_, to_);
  }

  double FusionRange(double i, double from, double to) const {
    if (!options_.single_precision_step) return i * from / to;
    return static_cast<float>(i) * (static_cast<float>(from) / static_cast<float>(to));
  }

  double from_;
  double to_;
  const ResizeAxis& axis_;
  const ResizeOptions& options_;
};

double NearestCell(double exact, NearestRounding rounding) {
  // Scales are stored in f32, so a position that misses a tie by less than that is a tie.
  const double position = static_cast<float>(exact);
  switch (rounding) {
    case NearestRounding::kHalfDown:
      return std::ceil(position - 0.5);
    case NearestRounding::kHalfUp:
      return std::floor(position + 0.5);
    case NearestRounding::kFloor:
      return std::floor(position);
    case NearestRounding::kCeil:
      return std::ceil(position);
  }
  return 0;
}

double KernelWeight(double distance, const ResizeOptions& options) {
  const double d = std::abs(distance);
  const double a = options.cubic_a;
  if (options.interpolation == Interpolation::kLinear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

// Appends the cells around `position`, and their weights, to the taps. `squeeze` widens the kernel.
void AppendNeighbours(double position, double last_cell, double squeeze,
                      const ResizeOptions& options, std::vector<Tap>& taps) {
  double cell = std::floor(position) + 1 - static_cast<double>(taps.size()) / 2;
  double total = 0;
  for (Tap& tap : taps) {
    const double clamped = std::clamp(cell, 0.0, last_cell);
    const bool excluded = options.exclude_outside && clamped != cell;
    const double weight = excluded ? 0 : KernelWeight((cell - position) * squeeze, options);
    tap.cells.push_back(static_cast<int64_t>(clamped));
    tap.weights.push_back(static_cast<float>(weight));
    total += weight;
    cell += 1;
  }
  if (total == 0) return;
  for (Tap& tap : taps) tap.weights.back() = static_cast<float>(tap.weights.back() / total);
}

template <typename T>
bool AllAre(const std::vector<T>& values, int value) {
  return std::ranges::all_of(values, [&](T element) { return element == static_cast<T>(value); });
}

// The table for a bounded axis is that of its bound, so positions must not depend on its size.
Size ResizedSize(GraphBuilder& b, const Size& size, const ResizeAxis& axis,
                 const ResizeOptions& options) {
  using enum CoordinateMode;
  if (size.is_constant()) return axis.extent;
  const double scale = axis.scale.value_or(0);
  const CoordinateMode mode = options.coordinates;
  const bool grows = scale >= 1 && scale == std::trunc(scale);
  int exponent = 0;
  const bool halves = scale < 1 && std::frexp(scale, &exponent) == 0.5;
  const bool ignores_size = mode == kAsymmetric || mode == kHalfPixel ||
                            mode == kHalfPixelForNearest ||
                            (mode == kPytorchHalfPixel && scale > 1);
  if (!(grows || halves) || !ignores_size || options.exclude_outside) {
    b.RefuseUnknown("an extent that is resized in this way");
    return 1;
  }
  return grows ? size * SaturateToInt(scale) : size / SaturateToInt(1 / scale);
}

AxisFilter MakeFilter(GraphBuilder& b, NodeId x, const ResizeAxis& axis,
                      const ResizeOptions& options) {
  const int64_t extent = b.extent(x, axis.axis);
  const AxisMapping mapping(extent, axis, options);
  const bool nearest = options.interpolation == Interpolation::kNearest;
  const double squeeze = options.antialias ? std::min(mapping.scale(), 1.0) : 1;
  const double radius = options.interpolation == Interpolation::kCubic ? 2 : 1;
  const double tap_count = nearest ? 1 : 2 * std::ceil(radius / squeeze);
  const bool valid = extent > 0 && axis.extent > 0 && mapping.scale() > 0 &&
                     tap_count * static_cast<double>(axis.extent) <= kMaxTableEntries &&
                     std::isfinite(mapping.Position(static_cast<double>(axis.extent)));
  if (!valid) {
    b.Fail(absl::StrCat("cannot resize an axis of extent ", extent, " to ", axis.extent));
    return {};
  }

  AxisFilter filter = {.axis = b.Axis(axis.axis, b.rank(x)), .from = b.size(x, axis.axis)};
  filter.to = ResizedSize(b, filter.from, axis, options);
  filter.taps.resize(static_cast<size_t>(tap_count));
  const auto last_cell = static_cast<double>(extent - 1);
  for (int64_t i = 0; i < axis.extent; ++i) {
    const double position = mapping.Position(static_cast<double>(i));
    filter.inside.push_back(position >= 0 && position <= last_cell ? 1 : 0);
    if (nearest) {
      const double cell = std::clamp(NearestCell(position, options.rounding), 0.0, last_cell);
      filter.taps[0].cells.push_back(static_cast<int64_t>(cell));
      filter.taps[0].weights.push_back(1);
    } else {
      AppendNeighbours(position, last_cell, squeeze, options, filter.taps);
    }
  }
  const auto weightless = [](const Tap& tap) { return AllAre(tap.weights, 0); };
  if (!std::ranges::all_of(filter.taps, weightless)) std::erase_if(filter.taps, weightless);
  return filter;
}

// The shape of a table that broadcasts along every axis of `x` but one.
Shape TableShape(const GraphBuilder& b, NodeId x, int axis, size_t entries) {
  Shape shape(std::max(b.rank(x), axis + 1), 1);
  shape[axis] = static_cast<int64_t>(entries);
  return shape;
}

// The table stops at the live end of a bounded axis.
NodeId GatherCells(GraphBuilder& b, NodeId x, const AxisFilter& filter, NodeId cells) {
  if (!filter.from.is_constant()) cells = Min(b, cells, b.ValueOf(filter.from - 1));
  return b.Gather(x, cells, filter.axis);
}

// Gathers every corner from `x` before any arithmetic, so that all of it fits one kernel.
NodeId BlendCorners(GraphBuilder& b, NodeId x, std::span<const AxisFilter> filters) {
  if (filters.empty()) return x;
  const AxisFilter& filter = filters.front();
  std::optional<NodeId> sum;
  for (const Tap& tap : filter.taps) {
    const NodeId corner =
        filter.from.is_constant() && tap.cells == AxisRange(0, filter.from.constant())
            ? x
            : GatherCells(b, x, filter, b.Integers(tap.cells, {std::ssize(tap.cells)}));
    NodeId term = BlendCorners(b, corner, filters.subspan(1));
    if (!AllAre(tap.weights, 1)) {
      term = Mul(b, term, b.Floats(tap.weights, TableShape(b, x, filter.axis, tap.weights.size())));
    }
    sum = sum ? Add(b, *sum, term) : term;
  }
  return sum.value_or(x);
}

// Gathers the taps along a new axis and sums over it.
NodeId ReduceTaps(GraphBuilder& b, NodeId x, const AxisFilter& filter) {
  Tap all;
  for (const Tap& tap : filter.taps) {
    all.cells.insert(all.cells.end(), tap.cells.begin(), tap.cells.end());
    all.weights.insert(all.weights.end(), tap.weights.begin(), tap.weights.end());
  }
  const int64_t taps = std::ssize(filter.taps);
  Shape table = TableShape(b, x, filter.axis, filter.inside.size());
  table.insert(table.begin() + filter.axis, taps);
  const NodeId cells = b.Integers(all.cells, {taps, std::ssize(filter.inside)});
  const NodeId gathered = GatherCells(b, x, filter, cells);
  const NodeId terms = Mul(b, gathered, b.Floats(all.weights, table));
  return Squeeze(b, Sum(b, terms, {filter.axis}), {filter.axis});
}

}  // namespace

ResizeAxis ResizeAxisTo(GraphBuilder& b, NodeId x, int64_t axis, const Size& size) {
  const Size own = b.size(x, axis);
  if (own.is_constant() != size.is_constant()) b.RefuseUnknown("the factor of a resize");
  if (own.is_constant() || !b.ok()) return {axis, size.constant()};
  const int64_t factor = std::max<int64_t>((size.max() + own.max() / 2) / own.max(), 1);
  b.Agree(size, own * factor);
  return {axis, ExtentFor(own) * factor, static_cast<double>(factor)};
}

NodeId Resize(GraphBuilder& b, NodeId x, const std::vector<ResizeAxis>& axes,
              const ResizeOptions& options) {
  std::vector<AxisFilter> filters;
  int64_t corners = 1;
  for (const ResizeAxis& axis : axes) {
    AxisFilter filter = MakeFilter(b, x, axis, options);
    if (std::ranges::count(filters, filter.axis, &AxisFilter::axis) > 0) {
      b.Fail(absl::StrCat("axis ", axis.axis, " is resized twice"));
    }
    if (!b.ok()) return x;
    corners = std::min(corners * std::ssize(filter.taps), kMaxInlinedCorners + 1);
    filters.push_back(std::move(filter));
  }

  if (corners <= kMaxInlinedCorners) {
    x = BlendCorners(b, x, filters);
  } else {
    for (const AxisFilter& filter : filters) x = ReduceTaps(b, x, filter);
  }

  for (const AxisFilter& filter : filters) x = b.WithSize(x, filter.axis, filter.to);
  if (options.coordinates != CoordinateMode::kCropAndResize) return x;
  for (const AxisFilter& filter : filters) {
    if (AllAre(filter.inside, 1)) continue;
    const Shape table = TableShape(b, x, filter.axis, filter.inside.size());
    x = Select(b, Cast(b, b.Integers(filter.inside, table), ValueType::kBool), x,
               options.extrapolation);
  }
  return x;
}

}  // namespace kiln
