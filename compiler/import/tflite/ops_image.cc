// Pooling, resizing and sampling of images [batch, height, width, channels].

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/tflite/windows.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::tflite {
namespace {

// The pools that keep indices are written out tap by tap.
constexpr int64_t kMaxIndexedTaps = 1024;
constexpr int64_t kMaxUnpooledExtent = 1 << 20;

template <NodeId (*kPool)(GraphBuilder&, NodeId, const Window&)>
Outputs Pool2d(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::Pool2DOptions>();
  const NodeId x = op.Input(0);
  return {Activate(b, kPool(b, x, PoolWindow(b, x, options)), options.activation())};
}

NodeId Largest(GraphBuilder& b, NodeId x, const Window& window) {
  return b.Pool(ScalarOp::kMax, x, window);
}

NodeId Average(GraphBuilder& b, NodeId x, const Window& window) {
  return AveragePool(b, x, window);
}

NodeId RootMeanSquare(GraphBuilder& b, NodeId x, const Window& window) {
  return Sqrt(b, AveragePool(b, Square(b, x), window));
}

// The options of MediaPipe's pools.
struct IndexedPool {
  fb::Padding padding = fb::Padding::VALID;
  Window window;
  fb::Activation activation = fb::Activation::NONE;
};

IndexedPool ReadIndexedPool(GraphBuilder& b, const Operator& op) {
  const Ints options = op.CustomOptions(6);
  const Window window = {.size = {options[4], options[3]},
                         .stride = {options[2], options[1]},
                         .pad_before = {0, 0},
                         .pad_after = {0, 0}};
  if (*std::min_element(options.begin() + 1, options.begin() + 5) < 1 ||
      window.size[0] * window.size[1] > kMaxIndexedTaps) {
    b.Fail(absl::StrCat("the window ", ToString(window.size), " by ", ToString(window.stride),
                        " must have 1 to ", kMaxIndexedTaps, " cells and move forwards"));
  }
  RequireRank(b, op.Input(0), 4, "the input");
  return {CustomPadding(options[0]), window, static_cast<fb::Activation>(options[5])};
}

// The index is that of the first largest cell within its window, row by row.
Outputs MaxPoolWithIndices(GraphBuilder& b, const Operator& op) {
  const IndexedPool pool = ReadIndexedPool(b, op);
  const NodeId x = op.Input(0);
  const Window window = Padded(b, x, pool.window, pool.padding);
  const NodeId pooled = b.Pool(ScalarOp::kMax, x, window);
  if (!b.ok()) return {};
  const auto cells = [&](int64_t tap) {
    const Ints start = {0, tap / window.size[1] - window.pad_before[0],
                        tap % window.size[1] - window.pad_before[1], 0};
    return b.Slice(x, start, {1, window.stride[0], window.stride[1], 1}, b.shape(pooled),
                   -std::numeric_limits<double>::infinity());
  };
  // Comparing with `pooled` would go wrong where that is stored with less precision than `x`.
  NodeId largest = cells(0);
  NodeId index = b.Filled(0, ValueType::kInt, b.shape(pooled));
  for (int64_t tap = 1; tap < window.size[0] * window.size[1]; ++tap) {
    const NodeId candidate = cells(tap);
    const NodeId larger = Max(b, largest, candidate);
    index = Select(b, IsSame(b, larger, largest), index, static_cast<double>(tap));
    largest = larger;
  }
  Outputs outputs = {Activate(b, pooled, pool.activation)};
  if (op.output_count() > 1) {
    const DataType type = DataTypeOf(op.DeclaredOutput(1).type).value_or(DataType::kInt32);
    outputs.push_back(Cast(b, index, ValueTypeOf(type)));
  }
  return outputs;
}

// Along one axis of an unpooled image, a window that may cover each position.
struct Coverage {
  NodeId windows;
  // The position's place in that window. So negative that no index matches, if there is none.
  NodeId taps;
};

// As many coverages as windows overlap, the earliest window first. `axis` is 1 or 2.
std::vector<Coverage> Coverages(GraphBuilder& b, const IndexedPool& pool, int axis,
                                int64_t windows) {
  const int64_t size = pool.window.size[axis - 1];
  const int64_t stride = pool.window.stride[axis - 1];
  const bool same = pool.padding == fb::Padding::SAME;
  const int64_t extent = same ? windows * stride : (windows - 1) * stride + size;
  const int64_t padding = same ? std::max<int64_t>(size - stride, 0) / 2 : 0;
  const int64_t overlap = (size - 1) / stride + 1;
  if (windows < 1 || extent > kMaxUnpooledExtent / overlap) {
    b.Fail(absl::StrCat("cannot unpool an axis of extent ", windows, " to ", extent));
    return {};
  }
  Shape table = {1, 1, 1, 1};
  table[axis] = extent;
  std::vector<Coverage> coverages;
  for (int64_t back = overlap - 1; back >= 0; --back) {
    Ints sources;
    Ints taps;
    for (int64_t position = padding; position < padding + extent; ++position) {
      const int64_t source = position / stride - back;
      const int64_t tap = position - source * stride;
      sources.push_back(std::clamp<int64_t>(source, 0, windows - 1));
      taps.push_back(source == sources.back() && tap < size ? tap : -kMaxIndexedTaps);
    }
    coverages.push_back({b.Integers(sources, {extent}), b.Integers(taps, table)});
  }
  return coverages;
}

// Puts each value where MaxPoolWithIndices found it, and zeros elsewhere.
Outputs MaxUnpool(GraphBuilder& b, const Operator& op) {
  const IndexedPool pool = ReadIndexedPool(b, op);
  const NodeId x = op.Input(0);
  if (b.shape(op.Input(1)) != b.shape(x)) b.Fail("the values and indices differ in shape");
  if (!b.ok()) return {};
  const NodeId indices = Cast(b, op.StoredInput(1), ValueType::kInt);
  CheckWithin(b, indices, 0, ElementCount(pool.window.size) - 1, "an index");
  const std::vector<Coverage> rows = Coverages(b, pool, 1, b.extent(x, 1));
  const std::vector<Coverage> columns = Coverages(b, pool, 2, b.extent(x, 2));
  NodeId result = b.Scalar(0, b.type(x));
  for (const Coverage& row : rows) {
    const NodeId row_start = Mul(b, row.taps, static_cast<double>(pool.window.size[1]));
    for (const Coverage& column : columns) {
      const auto spread = [&](NodeId pooled) {
        return b.Gather(b.Gather(pooled, row.windows, 1), column.windows, 2);
      };
      const NodeId tap_in_row = Sub(b, spread(indices), row_start);
      const NodeId is_here = Equal(b, tap_in_row, column.taps);
      result = Select(b, is_here, spread(x), result);
    }
  }
  return {result};
}

NodeId ResizeImage(GraphBuilder& b, const Operator& op, ResizeOptions options) {
  const Sizes size = op.SizesOf(1, "the new size", 2);
  RequireRank(b, op.Input(0), 4, "the input");
  options.single_precision_step = true;
  const NodeId x = op.Input(0);
  return Resize(b, x, {ResizeAxisTo(b, x, 1, size[0]), ResizeAxisTo(b, x, 2, size[1])}, options);
}

Outputs ResizeBilinear(GraphBuilder& b, const Operator& op) {
  using enum CoordinateMode;
  const auto& options = op.Options<fb::ResizeBilinearOptions>();
  if (options.align_corners() && options.half_pixel_centers()) {
    return {b.Fail("align_corners and half_pixel_centers exclude each other")};
  }
  const CoordinateMode unaligned = options.half_pixel_centers() ? kHalfPixel : kAsymmetric;
  return {ResizeImage(b, op,
                      {.interpolation = Interpolation::kLinear,
                       .coordinates = options.align_corners() ? kAlignCorners : unaligned})};
}

Outputs ResizeNearest(GraphBuilder& b, const Operator& op) {
  using enum CoordinateMode;
  const auto& options = op.Options<fb::ResizeNearestNeighborOptions>();
  const bool centred = options.half_pixel_centers();
  if (options.align_corners()) {
    return {ResizeImage(b, op,
                        {.coordinates = centred ? kAlignCornersForNearest : kAlignCorners,
                         .rounding = NearestRounding::kHalfUp})};
  }
  return {ResizeImage(b, op,
                      {.coordinates = centred ? kHalfPixelForNearest : kAsymmetric,
                       .rounding = NearestRounding::kFloor})};
}

// The last axis of the second input holds a column and then a row.
Outputs Resampler(GraphBuilder& b, const Operator& op) {
  const auto coordinate = [&](int index) {
    return Squeeze(b, SliceAxis(b, op.Input(1), -1, index, 1), {-1});
  };
  return {Sample(b, op.Input(0), {coordinate(1), coordinate(0)}, {})};
}

constexpr OperatorRule kImageRules[] = {
    {"AVERAGE_POOL_2D", Pool2d<Average>},
    {"L2_POOL_2D", Pool2d<RootMeanSquare>},
    {"MAX_POOL_2D", Pool2d<Largest>},
    {"RESIZE_BILINEAR", ResizeBilinear},
    {"RESIZE_NEAREST_NEIGHBOR", ResizeNearest, Results::kMoved},
    {"custom:MaxPoolingWithArgmax2D", MaxPoolWithIndices},
    {"custom:MaxUnpooling2D", MaxUnpool},
    {"custom:Resampler", Resampler},
};

}  // namespace

std::span<const OperatorRule> ImageRules() { return kImageRules; }

}  // namespace kiln::tflite
