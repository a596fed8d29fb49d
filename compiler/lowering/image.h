#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/graph/builder.h"

// Operators on images of the form [batch, spatial..., channels], with 1 to 3 spatial axes. Bad
// arguments are errors of the builder.
namespace kiln {

// Where the odd cell goes when a total amount of padding is split in two.
enum class OddPadding : uint8_t { kAfter, kBefore };

// `window`, with the padding under which an axis of extent n gives ceil(n / stride) positions. Its
// size must be set; an empty stride or dilation means ones.
Window WithSamePadding(GraphBuilder& b, NodeId x, Window window,
                       OddPadding odd = OddPadding::kAfter);

// A convolution's window and groups.
struct ConvGeometry {
  Window window;
  int64_t groups = 1;
  // If set, the padding is as WithSamePadding gives it, and may also depend on the live size of a
  // bounded axis.
  std::optional<OddPadding> same_padding;
};

// GraphBuilder::Conv, with the single value `fill` in the padding. That is 0 if unset.
NodeId PaddedConv(GraphBuilder& b, NodeId x, NodeId weights, ConvGeometry geometry,
                  std::optional<NodeId> fill = {});

struct AveragePoolOptions {
  // Whether cells of the padding count towards the divisor.
  bool count_padding = false;
  // Per axis, the part of pad_after that is there only to round the result's extent up, and never
  // counts. Empty means none.
  Ints overhang;
};

// The average of ints is rounded to the nearest, with ties away from zero.
NodeId AveragePool(GraphBuilder& b, NodeId x, Window window,
                   const AveragePoolOptions& options = {});

// Input position p adds to output position p * stride - pad_before + tap * dilation, so an axis of
// extent n becomes (n - 1) * stride + (size - 1) * dilation + 1 - pad_before - pad_after. Negative
// padding extends the result, which is how output padding is given. Empty lists in `window` mean
// what they do for Conv.
//
// `weights` is [window..., C, O / groups], with C the channels of `x`, and `bias` is [O]. No zeros
// are inserted into `x`: one ordinary convolution computes every phase of the stride.
NodeId TransposedConv(GraphBuilder& b, NodeId x, NodeId weights, std::optional<NodeId> bias,
                      Window window, int64_t groups = 1);
// The same, with `convolve` for that convolution of `x` and all that follows it element by element.
// Its channels are (groups, phases, O / groups). `zero` is the weight that adds nothing.
using PhaseConv = absl::FunctionRef<NodeId(NodeId weights, const ConvGeometry& geometry)>;
NodeId TransposedConvBy(GraphBuilder& b, NodeId x, NodeId weights, double zero, Window window,
                        int64_t groups, PhaseConv convolve);

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// The input position that output position i stands for, when extent n becomes m.
enum class CoordinateMode : uint8_t {
  kAsymmetric,              // i / scale
  kHalfPixel,               // (i + 0.5) / scale - 0.5
  kHalfPixelSymmetric,      // kHalfPixel, centred where m is not exactly n * scale
  kPytorchHalfPixel,        // kHalfPixel, but 0 where m is 1
  kHalfPixelForNearest,     // (i + 0.5) / scale
  kAlignCorners,            // i * (n - 1) / (m - 1)
  kAlignCornersForNearest,  // (i + 0.5) * (n - 1) / (m - 1)
  kCropAndResize,           // kAlignCorners between crop_start and crop_end
};

enum class NearestRounding : uint8_t { kHalfDown, kHalfUp, kFloor, kCeil };

struct ResizeAxis {
  int64_t axis = 0;
  int64_t extent = 1;
  // The result's extent over the input's, if the model states it apart from the extents. A bounded
  // axis needs one that is whole, or one over a power of two.
  std::optional<double> scale;
  // For kCropAndResize, as fractions of the axis.
  double crop_start = 0;
  double crop_end = 1;
};

// A bounded axis can only become a multiple of itself, and a run in which `size` is none fails.
ResizeAxis ResizeAxisTo(GraphBuilder& b, NodeId x, int64_t axis, const Size& size);

struct ResizeOptions {
  Interpolation interpolation = Interpolation::kNearest;
  CoordinateMode coordinates = CoordinateMode::kHalfPixel;
  NearestRounding rounding = NearestRounding::kHalfDown;
  // Multiply by a step rounded to f32 instead of dividing by the scale, as TFLite does. It decides
  // which neighbour is the nearest at a tie.
  bool single_precision_step = false;
  // The coefficient of the cubic kernel.
  double cubic_a = -0.75;
  // Taps outside the input get no weight, instead of reading the edge.
  bool exclude_outside = false;
  // Widen the filter along axes that shrink.
  bool antialias = false;
  // What kCropAndResize gives outside the input.
  double extrapolation = 0;
};

// Resizes any axes of a tensor of any rank and layout. kNearest takes any type, the others floats.
NodeId Resize(GraphBuilder& b, NodeId x, const std::vector<ResizeAxis>& axes,
              const ResizeOptions& options);

// What lies outside a sampled image.
enum class SamplePadding : uint8_t { kZeros, kBorder, kReflection };

struct SampleOptions {
  Interpolation interpolation = Interpolation::kLinear;
  SamplePadding padding = SamplePadding::kZeros;
  // kReflection mirrors at the centres of the edge cells if set, and else at their outer sides.
  bool align_corners = false;
};

// Samples `x` at positions known only at run time. `positions` has one float tensor [batch, any...]
// per spatial axis, in the axes' order and in cells, 0 being the centre of the first. The result is
// [batch, any..., channels]. kNearest rounds ties to even, and kCubic has the coefficient -0.75.
NodeId Sample(GraphBuilder& b, NodeId x, const std::vector<NodeId>& positions,
              const SampleOptions& options);

}  // namespace kiln
