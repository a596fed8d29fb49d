// Resize, Upsample, GridSample and AffineGrid.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/layout.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"
#include "compiler/lowering/shapes.h"

namespace kiln::onnx {
namespace {

using enum Interpolation;
using ResizeAxes = std::vector<ResizeAxis>;

// Exporters leave an input out by making it empty, too.
bool HasElements(Call& call, int input) {
  return call.Has(input) && ElementCount(call.InputShape(input)) > 0;
}

ResizeAxes AxesByScales(GraphBuilder& b, NodeId x, const Ints& axes,
                        const std::vector<float>& scales) {
  if (scales.size() != axes.size()) b.Fail("there must be one scale per axis");
  ResizeAxes resized;
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    const float extent = static_cast<float>(b.extent(x, axes[i])) * scales[i];
    resized.push_back({axes[i], SaturateToInt(extent), scales[i]});
  }
  return resized;
}

ResizeAxes AxesBySizes(GraphBuilder& b, Call& call, NodeId x, const Ints& axes,
                       const Sizes& sizes) {
  enum class Aspect : uint8_t { kStretch, kNotLarger, kNotSmaller };
  const auto policy =
      call.Choice<Aspect>("keep_aspect_ratio_policy", {{"stretch", Aspect::kStretch},
                                                       {"not_larger", Aspect::kNotLarger},
                                                       {"not_smaller", Aspect::kNotSmaller}});
  if (sizes.size() != axes.size()) b.Fail("there must be one size per axis");
  ResizeAxes resized;
  std::vector<double> scales;
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    resized.push_back(ResizeAxisTo(b, x, axes[i], sizes[i]));
    scales.push_back(static_cast<double>(resized.back().extent) /
                     static_cast<double>(b.extent(x, axes[i])));
  }
  if (policy == Aspect::kStretch || scales.empty()) return resized;
  if (b.IsBounded(x)) b.RefuseUnknown("an extent whose aspect ratio is kept");
  const double scale =
      policy == Aspect::kNotLarger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (ResizeAxis& axis : resized) {
    axis.extent = SaturateToInt(std::round(scale * static_cast<double>(b.extent(x, axis.axis))));
    axis.scale = scale;
  }
  return resized;
}

void ReadCrops(GraphBuilder& b, Call& call, ResizeAxes& axes) {
  const std::vector<float> roi = b.ConstantFloats(call.Input(1), "the roi");
  if (roi.size() != 2 * axes.size()) b.Fail("the roi must be two numbers per axis");
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    axes[i].crop_start = roi[i];
    axes[i].crop_end = roi[i + axes.size()];
  }
}

// ONNX Runtime divides by a scale in f32, which decides the cell at a whole-numbered position.
void RoundScales(GraphBuilder& b, NodeId x, ResizeAxes& axes) {
  for (ResizeAxis& axis : axes) {
    const float scale =
        static_cast<float>(axis.extent) / static_cast<float>(b.extent(x, axis.axis));
    axis.scale = axis.scale.value_or(scale);
  }
}

ResizeOptions ReadResizeOptions(Call& call) {
  using enum CoordinateMode;
  using enum NearestRounding;
  return {
      .interpolation = call.Choice<Interpolation>(
          "mode", {{"nearest", kNearest}, {"linear", kLinear}, {"cubic", kCubic}}),
      .coordinates = call.Choice<CoordinateMode>("coordinate_transformation_mode",
                                                 {{"half_pixel", kHalfPixel},
                                                  {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                  {"pytorch_half_pixel", kPytorchHalfPixel},
                                                  {"align_corners", kAlignCorners},
                                                  {"asymmetric", kAsymmetric},
                                                  {"tf_half_pixel_for_nn", kHalfPixelForNearest},
                                                  {"tf_crop_and_resize", kCropAndResize}}),
      .rounding = call.Choice<NearestRounding>("nearest_mode", {{"round_prefer_floor", kHalfDown},
                                                                {"round_prefer_ceil", kHalfUp},
                                                                {"floor", kFloor},
                                                                {"ceil", kCeil}}),
      .cubic_a = call.Float("cubic_coeff_a", -0.75F),
      .exclude_outside = call.Flag("exclude_outside"),
      .antialias = call.Flag("antialias"),
      .extrapolation = call.Float("extrapolation_value", 0),
  };
}

// Interpolated integers are rounded to the nearest that their type holds.
NodeId ResizeAnyType(GraphBuilder& b, Call& call, NodeId x, ResizeAxes axes,
                     const ResizeOptions& options) {
  std::erase_if(axes, [&](const ResizeAxis& axis) {
    return axis.extent == b.extent(x, axis.axis) && axis.scale.value_or(1) == 1 &&
           axis.crop_start == 0 && axis.crop_end == 1;
  });
  if (options.interpolation == kNearest || !IsInteger(b.type(x)))
    return Resize(b, x, axes, options);
  const NodeId real = Resize(b, Cast(b, x, ValueType::kFloat), axes, options);
  return Quantize(b, real, {b.Scalar(1), b.Scalar(0, ValueType::kInt)}, RangeOf(call.type(0)));
}

// Also Resize of opset 10, whose nearest cell is the one before on an axis that grows, and the one
// after on an axis that shrinks.
NodeId LowerUpsample(GraphBuilder& b, Call& call) {
  NodeId x = call.Input(0);
  std::vector<float> scales = call.FloatList("scales");
  if (call.Has(1)) scales = b.ConstantFloats(call.Input(1), "the scales");
  if (call.Has("height_scale"))
    scales = {1, 1, call.Float("height_scale"), call.Float("width_scale")};
  const ResizeAxes axes = AxesByScales(b, x, AxisRange(0, b.rank(x)), scales);
  ResizeOptions options = {.coordinates = CoordinateMode::kAsymmetric};
  options.interpolation = call.Choice<Interpolation>(
      "mode", {{"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}});
  if (options.interpolation != kNearest) return ResizeAnyType(b, call, x, axes, options);
  for (const ResizeAxis& axis : axes) {
    options.rounding = axis.scale < 1 ? NearestRounding::kCeil : NearestRounding::kFloor;
    x = ResizeAnyType(b, call, x, {axis}, options);
  }
  return x;
}

NodeId LowerResize(GraphBuilder& b, Call& call) {
  if (call.opset() < 11) return LowerUpsample(b, call);
  const NodeId x = call.Input(0);
  const ResizeOptions options = ReadResizeOptions(call);
  const Ints listed = call.Has("axes") ? call.IntList("axes") : AxisRange(0, b.rank(x));
  const bool by_scales = HasElements(call, 2);
  if (by_scales == HasElements(call, 3)) return b.Fail("either scales or sizes must be given");
  call.IgnoreAttribute("keep_aspect_ratio_policy");
  ResizeAxes axes = by_scales
                        ? AxesByScales(b, x, listed, b.ConstantFloats(call.Input(2), "the scales"))
                        : AxesBySizes(b, call, x, listed, ReadShape(b, call.Input(3), "the sizes"));
  if (HasElements(call, 1) && options.coordinates == CoordinateMode::kCropAndResize) {
    ReadCrops(b, call, axes);
  }
  if (options.interpolation == kNearest && options.coordinates == CoordinateMode::kAsymmetric) {
    RoundScales(b, x, axes);
  }
  return ResizeAnyType(b, call, x, axes, options);
}

// How many cells lie between the centre of an axis and the position that a grid calls 1.
double HalfExtent(int64_t extent, bool align_corners) {
  return static_cast<double>(align_corners ? extent - 1 : extent) / 2;
}

NodeId LowerGridSample(GraphBuilder& b, Call& call) {
  using enum SamplePadding;
  const NodeId x = ImageInput(b, call, 0);
  const NodeId grid = call.InputOfRank(1, b.rank(x), b.rank(x));
  const Shape extents = SpatialShape(b, x);
  const SampleOptions options = {
      call.Choice<Interpolation>("mode", {{"linear", kLinear},
                                          {"bilinear", kLinear},
                                          {"nearest", kNearest},
                                          {"cubic", kCubic},
                                          {"bicubic", kCubic}}),
      call.Choice<SamplePadding>(
          "padding_mode", {{"zeros", kZeros}, {"border", kBorder}, {"reflection", kReflection}}),
      call.Flag("align_corners")};
  if (b.extent(grid, -1) != std::ssize(extents)) {
    return b.Fail("the grid must have one coordinate per spatial axis");
  }
  std::vector<NodeId> positions;
  // The grid lists the innermost axis first.
  int64_t coordinate = std::ssize(extents);
  for (const int64_t extent : extents) {
    const NodeId unit = Squeeze(b, SliceAxis(b, grid, -1, --coordinate, 1), {-1});
    const NodeId from_centre = Mul(b, unit, HalfExtent(extent, options.align_corners));
    positions.push_back(Add(b, from_centre, HalfExtent(extent, true)));
  }
  const NodeId sampled = Sample(b, AsReal(b, x), positions, options);
  return ToChannelsFirst(b, Cast(b, sampled, b.type(x)));
}

NodeId LowerAffineGrid(GraphBuilder& b, Call& call) {
  const NodeId theta = call.InputOfRank(0, 3, 3);
  const Shape size = call.ConstantInts(1, "the size");
  const bool align_corners = call.Flag("align_corners");
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes < 2 || axes > 3 || b.shape(theta) != Shape{size[0], axes, axes + 1}) {
    return b.Fail(absl::StrCat("theta ", ToString(b.shape(theta)), " does not suit the size ",
                               ToString(size)));
  }
  const auto column = [&](int index) {
    return Unsqueeze(b, Squeeze(b, SliceAxis(b, theta, 2, index, 1), {2}), AxisRange(1, axes + 1));
  };
  NodeId grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t extent = size[axis + 2];
    const NodeId cells = Cast(b, Iota(b, extent, axis + 1, axes + 2), ValueType::kFloat);
    const NodeId from_centre = Sub(b, cells, HalfExtent(extent, true));
    const NodeId unit = Div(b, from_centre, std::max(HalfExtent(extent, align_corners), 0.5));
    grid = Add(b, grid, Mul(b, unit, column(axes - 1 - axis)));
  }
  return grid;
}

}  // namespace

OperatorTable ResamplingOperators() {
  return {
      {"AffineGrid", LowerAffineGrid},
      {"GridSample", LowerGridSample},
      {"Resize", LowerResize},
      {"Upsample", LowerUpsample},
  };
}

}  // namespace kiln::onnx
