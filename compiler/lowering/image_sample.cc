// Sample of image.h: interpolation at positions that are known only at run time.

#include <span>

#include "absl/strings/str_cat.h"
#include "compiler/lowering/image.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln {
namespace {

constexpr double kCubicA = -0.75;
// Keeps the neighbours of any position within 32 bits.
constexpr double kFarthestPosition = 1 << 30;

// One neighbour along one axis. All are [batch, any...], but for the weight's trailing axis.
struct Neighbour {
  NodeId cell;
  std::optional<NodeId> weight;
  std::optional<NodeId> inside;
};

struct SampledAxis {
  int64_t extent = 1;
  std::vector<Neighbour> neighbours;
};

// The cubic kernel at a distance of up to 1, and of 1 to 2.
NodeId CubicNear(GraphBuilder& b, NodeId d) {
  const NodeId slope = Sub(b, Mul(b, d, kCubicA + 2), kCubicA + 3);
  return Add(b, Mul(b, slope, Square(b, d)), 1.0);
}

NodeId CubicFar(GraphBuilder& b, NodeId d) {
  const NodeId quadratic = Add(b, Mul(b, Sub(b, d, 5.0), d), 8.0);
  return Mul(b, Sub(b, Mul(b, quadratic, d), 4.0), kCubicA);
}

// The weights of consecutive cells, for a position `fraction` past the left of the middle two.
std::vector<NodeId> Weights(GraphBuilder& b, NodeId fraction, Interpolation interpolation) {
  const NodeId rest = Sub(b, 1.0, fraction);
  if (interpolation == Interpolation::kLinear) return {rest, fraction};
  return {CubicFar(b, Add(b, fraction, 1.0)), CubicNear(b, fraction), CubicNear(b, rest),
          CubicFar(b, Add(b, rest, 1.0))};
}

// Brings a cell inside the axis, as the padding says.
Neighbour Locate(GraphBuilder& b, NodeId cell, int64_t extent, const SampleOptions& options) {
  const auto last = static_cast<double>(extent - 1);
  if (options.padding == SamplePadding::kReflection && extent > 1) {
    const double mirror = options.align_corners ? 2 * last : 2 * last + 1;
    const NodeId phase = FloorMod(b, cell, options.align_corners ? mirror : mirror + 1);
    return {.cell = Min(b, phase, Sub(b, mirror, phase))};
  }
  Neighbour neighbour = {.cell = Clamp(b, cell, 0.0, last)};
  if (options.padding == SamplePadding::kZeros) neighbour.inside = Equal(b, neighbour.cell, cell);
  return neighbour;
}

SampledAxis FindNeighbours(GraphBuilder& b, NodeId position, int64_t extent,
                           const SampleOptions& options) {
  position = Clamp(b, position, -kFarthestPosition, kFarthestPosition);
  if (options.interpolation == Interpolation::kNearest) {
    const NodeId cell = Cast(b, Unary(b, ScalarOp::kRound, position), ValueType::kInt);
    return {extent, {Locate(b, cell, extent, options)}};
  }
  const NodeId floor = Floor(b, position);
  const NodeId left = Cast(b, floor, ValueType::kInt);
  SampledAxis axis = {extent};
  double offset = options.interpolation == Interpolation::kCubic ? -1 : 0;
  for (const NodeId weight : Weights(b, Sub(b, position, floor), options.interpolation)) {
    axis.neighbours.push_back(Locate(b, Add(b, left, offset), extent, options));
    axis.neighbours.back().weight = Unsqueeze(b, weight, {-1});
    offset += 1;
  }
  return axis;
}

// `pixels` is [all pixels, channels], and `index` counts pixels over the axes before `axes`.
NodeId Blend(GraphBuilder& b, NodeId pixels, NodeId index, std::span<const SampledAxis> axes) {
  if (axes.empty()) return b.Gather(pixels, index, 0);
  const NodeId row = Mul(b, index, static_cast<double>(axes.front().extent));
  std::optional<NodeId> sum;
  for (const Neighbour& neighbour : axes.front().neighbours) {
    NodeId term = Blend(b, pixels, Add(b, row, neighbour.cell), axes.subspan(1));
    if (neighbour.weight) term = Mul(b, term, *neighbour.weight);
    if (neighbour.inside) term = Select(b, Unsqueeze(b, *neighbour.inside, {-1}), term, 0.0);
    sum = sum ? Add(b, *sum, term) : term;
  }
  return sum.value_or(pixels);
}

}  // namespace

NodeId Sample(GraphBuilder& b, NodeId x, const std::vector<NodeId>& positions,
              const SampleOptions& options) {
  const Shape shape = b.shape(x);
  if (positions.empty() || positions.size() > 3 || positions.size() + 2 != shape.size() ||
      ElementCount(shape) == 0) {
    return b.Fail(absl::StrCat("cannot sample ", ToString(shape), " with ", positions.size(),
                               " coordinates per position"));
  }
  std::vector<SampledAxis> axes;
  for (const NodeId position : positions) {
    if (b.extent(position, 0) != shape[0]) {
      return b.Fail(absl::StrCat("the positions ", ToString(b.shape(position)), " and the image ",
                                 ToString(shape), " differ in their batch"));
    }
    axes.push_back(FindNeighbours(b, position, shape[axes.size() + 1], options));
  }
  if (!b.ok()) return x;
  const NodeId batch = Iota(b, shape[0], 0, b.rank(positions[0]));
  return Blend(b, b.Reshape(x, {-1, shape.back()}), batch, axes);
}

}  // namespace kiln
